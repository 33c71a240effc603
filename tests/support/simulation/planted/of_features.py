"""Faults in the rules of some features."""

from attrs import evolve

from turnfold.core.log import snapshots
from turnfold.core.machine import decider, rewinds
from turnfold.core.machine.policy import answers, scheduling
from turnfold.core.machine.transitions import history, inputs, turns
from turnfold.core.values.frozen import copy_with

from .hunting import found_as


@found_as("final tools", "asked the model again")
def a_final_result_goes_back_to_the_model(patch):
    patch(answers, "final_answer", lambda state, turn: None)


@found_as("exclusive tools", "had a result")
def a_call_passes_one_that_awaits_approval(patch):
    ready = scheduling._ready

    def careless(state, calls, work, *others):
        return ready(state, calls, [it._replace(barrier=None) for it in work], *others)

    patch(scheduling, "_ready", careless)


@found_as("searchable tools", "found: True", among="searchable tools")
def a_snapshot_leaves_out_the_found_tools(patch):
    encode = snapshots.encode

    def careless(state, blobs):
        return encode(copy_with(state, setup=copy_with(state.setup, found_tools=())), blobs)

    patch(snapshots, "encode", careless)


@found_as("budgets", "asked a model after")
def subagents_ignore_their_parents_budget(patch):
    of_child = decider.of_child
    patch(decider, "of_child", lambda *given: of_child(*given)._replace(over_budget=None))


@found_as("budgets", "past the turn's budget", among="budgets")
def calls_are_counted_for_each_reply(patch):
    take_reply = turns.take_reply

    def careless(state, turn, event):
        counters = copy_with(turn.counters, calls_before=len(turn.made))
        return take_reply(state, copy_with(turn, counters=counters), event)

    patch(turns, "take_reply", careless)


@found_as("imports", "from before an import")
def an_import_keeps_the_old_history(patch):
    restore = history.restore

    def careless(state, event):
        return restore(state, evolve(event, messages=(*event.messages, *state.timeline.items)))

    patch(history, "restore", careless)


@found_as("forks", "work that its parent may still do", among="forks")
def a_fork_keeps_its_parents_queue(patch):
    patch(inputs, "leave_parent", lambda state: state)


@found_as("rewinds", "which was taken back", among="rewinds")
def a_rewind_keeps_its_message(patch):
    rewind = rewinds.rewind

    def careless(*given):
        events = rewind(*given)
        is_done = isinstance(events, list)
        return [copy_with(events[0], position=events[0].position + 1)] if is_done else events

    patch(rewinds, "rewind", careless)
