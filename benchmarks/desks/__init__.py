"""A support backend in each library.

`handle(url, text, guarded)` sends `text`; with None it approves, or else continues. `guarded` adds
the safeguards that the library's docs leave to the application. Files go in the working folder.
"""

import asyncio
from pathlib import Path

UNANSWERED = "Interrupted: this call has no result."


async def refund(order: str) -> str:
    """Refund an order."""
    with Path("ledger").open("a") as ledger:
        ledger.write(f"{order}\n")
    while Path("hold").exists():
        await asyncio.sleep(0.01)
    return "refunded"
