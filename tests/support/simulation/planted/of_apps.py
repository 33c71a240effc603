"""Faults that show where two apps share a store, and their agents are programs or write them."""

from turnfold import Flow, host
from turnfold.adapters.stores import base, listing
from turnfold.core import serving
from turnfold.core.log import redaction
from turnfold.core.machine import credits, intents, rewinds, tree
from turnfold.core.machine.policy import answers, deploys, programs, scheduling
from turnfold.core.values import events as e
from turnfold.core.values import owners
from turnfold.core.values.frozen import copy_with
from turnfold.engine import log, runner

from .hunting import found_as


@found_as(8, "was sent a ticket of", among="two apps")
def agents_with_no_name_pass_for_each_other(patch):
    patch(owners, "digest", lambda _: "alike")


@found_as(8, "was let into", among="two apps")
def a_web_app_opens_any_log(patch):
    patch(host.Host, "require_ours", lambda *_: None)


@found_as(8, "wrote", among="two apps")
def a_remote_client_approves_for_another_app(patch):
    patch(serving, "wrong_agent", lambda *_: None)


@found_as(8, "lists", among="two apps")
def a_listing_ignores_its_agent(patch):
    patch(base, "Listing", lambda agent=None, **options: listing.Listing(**options))


@found_as(8, "had its sender waiting", among="two apps")
def a_worker_ignores_a_senders_claim(patch):
    async def careless(self):
        return False

    patch(runner.Runner, "is_claimed", careless)


@found_as(2, "in an outage", among="two apps")
def a_worker_waits_for_only_half_a_minute(patch):
    postponed = answers._postponed

    def careless(state, step):
        is_long = step.outage and state.at - step.outage.since > 30_000
        return None if is_long else postponed(state, step)

    patch(answers, "_postponed", careless)


@found_as(2, "in an outage", among="two apps")
def a_local_driver_fails_the_messages_of_others(patch):
    patch(serving, "answers_others", lambda *_: False)


@found_as(2, "in an outage", among="two apps")
def a_message_that_joins_a_local_turn_fails_with_it(patch):
    def careless(state, own_inputs):
        return not own_inputs >= set(state.turn.inputs[:1] if state.turn else ())

    patch(serving, "answers_others", careless)


@found_as(2, "expired before it was answered", among="two apps")
def open_work_expires(patch):
    patch(base, "may_expire", lambda state: True)


@found_as(2, "expired before it was answered", among="two apps")
def a_log_expires_though_it_has_just_grown(patch):
    expire = base._expire

    def careless(logs, sql):
        query = "SELECT key, id, length FROM $logs WHERE key IN :keys"
        return expire(list(sql(query, keys=[key for key, _, _ in logs])), sql)

    patch(base, "_expire", careless)


@found_as(3, "ran 2 times", among="two apps")
def a_failed_script_leaves_no_credits(patch):
    patch(credits, "_scripts_above", lambda *_: [])


@found_as(3, "ran 2 times", among="two apps")
def a_rewind_leaves_no_credits(patch):
    rewind = rewinds.rewind

    def careless(*given):
        events = rewind(*given)
        return [copy_with(events[0], credits=())] if isinstance(events, list) else events

    patch(rewinds, "rewind", careless)


@found_as(3, "ran 2 times", among="two apps")
def a_rewind_keeps_the_credits_that_its_turn_spent(patch):
    rewind = rewinds.rewind

    def careless(state, events, at):
        if not isinstance(rewound := rewind(state, events, at), list):
            return rewound
        later = (tree.unnest(it)[1] for it in events[rewound[0].since :])
        ran = {it.result.call_id for it in later if isinstance(it, e.ToolFinished)}
        return [
            copy_with(
                rewound[0], credits=tuple(it for it in rewound[0].credits if it.call.id in ran)
            )
        ]

    patch(rewinds, "rewind", careless)


@found_as(3, "ran 2 times", among="two apps")
def a_changed_step_is_taken_as_a_new_one(patch):
    patch(deploys, "may_be_made", lambda run, new, *_: new)


@found_as(3, "ran 2 times", among="two apps")
def a_step_that_has_moved_into_an_agent_is_taken_as_a_new_one(patch):
    patch(deploys, "_moved", lambda *_: None)


@found_as("workflows", "before its sleep was over", among="two apps")
def a_sleep_takes_the_outcome_of_one_that_was_removed(patch):
    patch(deploys, "skipped_sleep", lambda *_: None)


@found_as(4, "its guard refuses", among="two apps")
def an_approved_call_skips_the_guards_of_a_deploy(patch):
    needs_screening = scheduling._needs_screening

    def careless(state, call, *others):
        return call.status == "new" and needs_screening(state, call, *others)

    patch(scheduling, "_needs_screening", careless)


@found_as("workflows", "is a signal that was taken", among="two apps")
def a_signal_goes_to_a_wait_and_is_also_kept(patch):
    signal = intents.signal

    def careless(state, signalled):
        return [*signal(state, signalled), copy_with(signalled, key=None)]

    patch(intents, "signal", careless)


@found_as("workflows", "out of order", among="two apps")
def gather_gives_its_values_backwards(patch):
    gather = Flow.gather

    async def careless(self, *awaitables):
        return (await gather(self, *awaitables))[::-1]

    patch(Flow, "gather", careless)


@found_as("workflows", "before its sleep was over", among="two apps")
def a_sleep_is_in_milliseconds(patch):
    seconds = programs.optional_seconds
    patch(programs, "optional_seconds", lambda value: seconds(value) / 1000)


@found_as("redaction", "still in the store", among="two apps")
def a_redaction_skips_what_users_sent(patch):
    value = redaction.Redactor.value

    def careless(self, given):
        return given if isinstance(given, e.InputQueued) else value(self, given)

    patch(redaction.Redactor, "value", careless)


@found_as("redaction", "to the model", among="two apps")
def a_client_keeps_the_text_that_it_has_read(patch):
    patch(log, "Redacted", type("Unheard", (), {}))
