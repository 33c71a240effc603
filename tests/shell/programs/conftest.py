from types import SimpleNamespace

import pytest

from turnfold import ToolContext, tool


@pytest.fixture
def shop():
    """Tools that note what they have done."""
    refunds, keys, notes, down = [], [], [], set()

    @tool(repeatable=True)
    def find(order: int) -> dict:
        return {"id": order, "price": order * 10}

    def pay(order: int, context: ToolContext, amount: int = 10) -> str:
        keys.append(context.idempotency_key)
        if order in down:
            raise ConnectionError("the bank is down")
        refunds.append((order, amount))
        context.set_state(f"paid.{order}", amount)
        return f"receipt {len(refunds)}"

    def note(text: str) -> None:
        notes.append(text)

    return SimpleNamespace(
        find=find,
        pay=tool(pay),
        refund=tool(pay, name="refund", needs_approval=True),
        note=note,
        refunds=refunds,
        keys=keys,
        notes=notes,
        down=down,
    )


@pytest.fixture
def place(tmp_path):
    """Where a conversation is, for opening it again."""
    return {"id": "run", "store": tmp_path / "store.db"}
