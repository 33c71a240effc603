"""The tools and guards under simulation. The tools note what really reached them."""

import asyncio

from turnfold import Block, Deferred, Guard, OutcomeUnknown, Replace, ToolContext, tool
from turnfold.testing.processes import current_process

from .cluster import Effect

SECRET, FORBIDDEN = "SECRET", "FORBIDDEN"  # guards replace the one, and block the other
BLOCKED_ORDER, REPLACED_ORDER = 3, 4


def taint(cluster):
    """A word for a guard to find, now and then."""
    is_guarded = "guards" in cluster.features and not cluster.is_winding_up
    return cluster.dice.choice([*[""] * 7, SECRET, SECRET, FORBIDDEN]) if is_guarded else ""


async def side_effect(name, context, takes=0.2, **arguments):
    process = current_process.get()
    cluster = process.cluster
    process.check_alive()
    cluster.note(f"{process.name} runs {name}({arguments}) for {context.call_id}")
    key, written = context.idempotency_key, len(cluster.disk.lines)
    cluster.effects.append(Effect(name, context.call_id, key, arguments, written))
    await cluster.delay(takes)
    process.may_crash("crash in a tool")
    if cluster.strikes("hung tool"):
        if cluster.dice.random() < 0.3:
            raise OutcomeUnknown("the bank did not answer")
        await asyncio.sleep(60)
    return f"done {taint(cluster)}" + " and so on" * cluster.dice.choice([0, 0, 0, 30])


async def is_large(call):
    await current_process.get().cluster.delay(0.05)
    return call.arguments["order"] > 1


@tool(repeatable=True, timeout=2)
async def lookup(order: int, context: ToolContext):
    return await side_effect("lookup", context, order=order)


@tool(timeout=2)
async def charge(order: int, context: ToolContext):
    return await side_effect("charge", context, order=order)


@tool(needs_approval=True, timeout=2)
async def refund(order: int, context: ToolContext, fee: int = 0):
    return await side_effect("refund", context, order=order, fee=fee)


@tool(name="refund", needs_approval=True, timeout=2)
async def refund_with_a_fee(order: int, context: ToolContext, fee: int = 5):
    return await side_effect("refund", context, order=order, fee=fee)


@tool(needs_approval=is_large, approval_timeout=3, timeout=2)
async def discount(order: int, context: ToolContext):
    return await side_effect("discount", context, order=order)


@tool(needs_approval=is_large, background=True, timeout=4)
async def export(order: int, context: ToolContext):
    return await side_effect("export", context, takes=1.5, order=order)


@tool(timeout=2)
async def credit_check(order: int, context: ToolContext):
    await side_effect("credit_check", context, order=order)
    return Deferred(timeout=None if order == 1 else 3)


@tool(final=True, timeout=2)
async def sign_off(order: int, context: ToolContext, about: str = ""):
    return f"{await side_effect('sign_off', context, order=order)} {about}"


@tool(exclusive=True, needs_approval=is_large, timeout=2)
async def audit(order: int, context: ToolContext):
    return await side_effect("audit", context, order=order)


@tool(searchable=True, timeout=2)
async def track(order: int, context: ToolContext):
    return await side_effect("track", context, order=order)


async def _guard_text(text, context):
    await current_process.get().cluster.delay(0.03)
    if FORBIDDEN in text:
        return Block("that is not allowed")
    return Replace(text.replace(SECRET, "***")) if SECRET in text else None


async def _guard_call(call, context):
    await current_process.get().cluster.delay(0.03)
    verdicts = {BLOCKED_ORDER: Block("not that one"), REPLACED_ORDER: Replace({"order": 2})}
    return verdicts.get(call.arguments.get("order"))


GUARD = Guard(input=_guard_text, call=_guard_call, result=_guard_text, output=_guard_text)
