"""A support backend in each library. `handle(url, text)` sends `text`, or approves if it is None.

They keep their files in the working folder, and have no locks or idempotency keys of their own.
"""

import asyncio
from pathlib import Path


async def refund(order: str) -> str:
    """Refund an order."""
    with Path("ledger").open("a") as ledger:
        ledger.write(f"{order}\n")
    while Path("hold").exists():
        await asyncio.sleep(0.01)
    return "refunded"
