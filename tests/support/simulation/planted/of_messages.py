"""Faults in requests and messages: promises 1 and 2."""

from turnfold.adapters import guards
from turnfold.core.context import request
from turnfold.core.machine import intents, waits
from turnfold.core.machine.policy import answers
from turnfold.core.machine.state import State
from turnfold.core.machine.transitions import history, inputs
from turnfold.core.values import events as e
from turnfold.engine import log

from .hunting import found_as


@found_as(1, "is out of place")
def the_window_cuts_anywhere(patch):
    def window_start(state):
        mode, history = state.setup.history_mode, state.history
        return max(0 if mode.mode == "full" else history.length - mode.limit, history.evicted)

    patch(request, "window_start", window_start)


@found_as(1, "background calls")
def a_reset_leaves_background_calls_open(patch):
    patch(intents, "close_background", lambda state, problem: [])


@found_as(2, "the model was not sent")
def a_cut_inside_a_turn_drops_its_request(patch):
    patch(history, "_pinned", lambda state, upto: ())


@found_as(2, "is not in the log")
def a_lost_race_counts_as_stored(patch):
    append = log.Log._append

    async def careless(self, draft):
        return await append(self, draft) or draft.changes[-1][1].type == "input_queued"

    patch(log.Log, "_append", careless)


@found_as(2, "was stored 2 times")
def a_lost_acknowledgement_is_sent_again(patch):
    append = log.Log._append

    async def careless(self, draft):
        is_stored, is_input = await append(self, draft), draft.changes[-1][1].type == "input_queued"
        return is_stored and (self.state is draft.state or not is_input)

    patch(log.Log, "_append", careless)


@found_as(2, "early")
def timers_fire_early(patch):
    overdue = waits.overdue
    patch(waits, "overdue", lambda state, now, **how: overdue(state, now + 1000, **how))


@found_as(2, "lacks the added message")
def a_message_added_in_a_turn_is_dropped(patch):
    add = inputs.add_message
    patch(inputs, "add_message", lambda state, event: state if state.turn else add(state, event))


@found_as(2, "what a guard refuses")
def results_skip_the_guards(patch):
    async def unguarded(given, result, context):
        return result, e.Guarded()

    patch(guards, "on_result", unguarded)


@found_as(2, "what a guard refuses", among="guards")
def a_worker_trusts_a_client_that_has_no_guards(patch):
    patch(State, "has_passed", lambda *_: True)


@found_as(2, "could still come back", among="workers")
def a_worker_gives_up_in_an_outage(patch):
    patch(answers, "_postponed", lambda state, step: None)
