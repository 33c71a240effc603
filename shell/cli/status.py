"""The lines just above a chat's input: the meter, and what the agent is doing."""

from turnfold.core.machine import tree
from turnfold.core.machine.decider import has_work
from turnfold.core.machine.state import State
from turnfold.core.values.events import SUMMARY

from .agent_options import AgentOptions
from .common import one_line


def meter(state: State, options: AgentOptions) -> str:
    """The model, how full its window is, and what the conversation has cost."""
    window, used, totals = options.window, max(state.history.tokens, 0), state.analytics
    if options.model_name in map(str, state.config.models):  # what was learnt is of that model
        window = min(window, state.upkeep.window_tokens or window)
    parts = [
        one_line(options.model_name, 40),
        f"context {_short(used)} of {_short(window)} ({used / window:.0%})",
    ]
    if totals.cost is not None:
        parts.append(f"${totals.cost:.{2 if totals.cost >= 1 else 4}f}")
    elif totals.usage.total_tokens:
        parts.append(f"{_short(totals.usage.total_tokens)} tokens spent")
    return " | ".join(parts)


def running_calls(state: State) -> dict[str, str]:
    """The tools' names, by the id of the call, at any depth."""
    calls = (call for _, each in tree.walk(state) for call in each.own_calls())
    return {call.request.id: call.request.name for call in calls if call.status == "running"}


def doing(state: State, now: float, is_leaving: bool) -> str:
    """Empty if nothing is under way."""
    if not has_work(state):
        waiting = ", ".join(call.name for call in state.deferred_calls)
        parts = [f"Waiting for the result of {one_line(waiting, 40)}"] if waiting else []
    elif SUMMARY in state.children:
        parts = ["Summarising"]
    elif running := ", ".join(running_calls(state).values()):
        parts = [f"Running {one_line(running, 40)}"]
    else:
        parts = ["Thinking"]
    if parts and state.turn:
        minutes, seconds = divmod(max(int(now - state.turn.started_at / 1000), 0), 60)
        taken = f"{minutes}:{seconds:02}; " if has_work(state) else ""
        parts[0] += f" ({taken}Esc interrupts)"
        parts += [f"{len(state.inbox)} queued"] if state.inbox else []
    if parts and is_leaving:
        parts.append("then leaving")
    return ", ".join(parts)


def _short(count: int) -> str:
    if count < 1_000:
        return str(count)
    scaled, unit = (count / 1e3, "k") if count < 999_500 else (count / 1e6, "M")
    return f"{scaled:.{1 if scaled < 10 else 0}f}".removesuffix(".0") + unit
