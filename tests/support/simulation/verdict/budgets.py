"""A turn's budgets, from books that are kept here. A turn that is resumed has them anew."""

from collections import Counter

from turnfold.core.values.events import child_of, served_call

from ..agents import MAX_CALLS, MAX_TOKENS
from .notes import steps_of

_TURN = "the turn"


def _begins_a_budget(path, event):
    return not path and (event.type == "turn_started" or getattr(event, "reopens", False))


def tokens_are_limited(cluster, application):
    """Once they are spent, no agent at any depth asks a model. Until then, none is stopped.

    A subagent in the background has a budget to itself. A summary that has begun is finished.
    """
    for life in cluster.disk.lives:
        spent, background = Counter(), set()
        spent_at = {(): [0]}  # for each conversation, by its own `seq`, which `basis` names
        for seq, path, event in steps_of(life):
            payer = path[0] if path and path[0] in background else _TURN
            if event.type in ("model_replied", "model_failed"):
                is_agents = not path or served_call(path[-1])
                if is_agents and (before := spent_at[path][event.basis]) >= MAX_TOKENS:
                    yield f"event {seq} asked a model after {payer} had used {before} tokens"
                spent[payer] += event.billed.total_tokens
            elif event.type == "call_backgrounded":
                background.add(child_of(event.result.call_id))
            elif event.type == "child_started":
                spent_at[*path, event.child] = [0, 0]
            elif _is_stopped(event, "tokens") and spent[payer] < MAX_TOKENS:
                yield f"event {seq} ends a turn, though {payer} had used {spent[payer]} tokens"
            elif _begins_a_budget(path, event):
                spent[_TURN] = 0
            for depth in range(len(path) + 1):
                spent_at[path[:depth]].append(spent[payer if depth else _TURN])


def calls_are_limited(cluster, application):
    for life in cluster.disk.lives:
        made, excess = [], set()
        for seq, path, event in (step for step in steps_of(life) if not step[1]):
            if event.type == "model_replied":
                made += [call.id for call in event.message.tool_calls]
                excess.update(made[MAX_CALLS:])
            elif event.type == "tool_started" and event.call_id in excess:
                yield f"event {seq} starts {event.call_id}, which is past the turn's budget"
            elif _is_stopped(event, "tool calls") and len(made) <= MAX_CALLS:
                yield f"event {seq} ends a turn that had made only {len(made)} calls"
            elif _begins_a_budget(path, event):
                made = []


def _is_stopped(event, budget):
    problem = event.problem if event.type == "turn_ended" else None
    return problem and problem.kind == "budget_exceeded" and budget in problem.message
