"""Two apps for worker processes. The shop's provider is over HTTP, and its clock can be put on."""

import os
from pathlib import Path

from turnfold import Agent, model
from turnfold.engine.clock import Clock
from turnfold.testing import ScriptedModel

AHEAD = Path(os.environ["OFFICE_FOLDER"], "ahead")  # its size is a number of minutes


def now_ms(clock, true_time=Clock.now_ms):
    return true_time(clock) + (AHEAD.stat().st_size * 60_000 if AHEAD.exists() else 0)


Clock.now_ms = now_ms

if url := os.environ.get("SHOP_PROVIDER"):
    online = Agent(
        model("anthropic:fake", base_url=url, api_key="fake"), name="shop", max_retries=0
    )
shop = Agent(ScriptedModel(lambda _: "from the shop"), name="shop")
payroll = Agent(ScriptedModel(lambda _: "from payroll"), name="payroll")
