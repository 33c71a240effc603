"""Two apps for worker processes. The shop's provider is over HTTP, and its clock can be put on."""

import os
from pathlib import Path

from turnfold import Agent, model
from turnfold.engine.clock import Clock
from turnfold.testing import ScriptedModel

AHEAD = Path(os.environ["OFFICE_FOLDER"], "ahead")  # its size is a number of minutes

true_time = Clock.now_ms
Clock.now_ms = lambda self: (
    true_time(self) + (AHEAD.stat().st_size if AHEAD.exists() else 0) * 60_000
)

if url := os.environ.get("SHOP_PROVIDER"):
    online = Agent(
        model("anthropic:fake", base_url=url, api_key="fake"), name="shop", max_retries=0
    )
shop = Agent(ScriptedModel(lambda _: "from the shop"), name="shop")
payroll = Agent(ScriptedModel(lambda _: "from payroll"), name="payroll")
