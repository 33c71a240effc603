"""Promises 1 to 6, judged by what the model, the tools and the callers saw."""

from turnfold.testing.promises import broken_promises

from . import calls, messages, told, truth

_OF_ANY_LOG = [(1, truth.requests_are_valid), (3, calls.effects_happen_once), (5, told.no_surprise)]
_OF_A_GROUP = [(2, messages.lines_are_kept), (4, calls.only_large_orders_are_approved)]
_OF_A_CONVERSATION = [
    (2, messages.none_is_lost),
    (2, messages.guards_are_not_bypassed),
    (3, calls.one_result_wins),
    (4, calls.approvals_are_kept),
    (5, told.leaving_cancels_no_other_turn),
    (6, truth.requests_are_rebuilt),
    (6, truth.digests_read_the_whole_log),
    (6, truth.states_are_replays),
    (6, truth.watchers_see_the_log),
]


def breaches(cluster, application):
    lives = cluster.disk.lives
    found = [breach for life in lives for breach in broken_promises(life.events)]
    if any(len(life.states) <= len(life.events) for life in lives):
        return found  # which says what cannot be replayed
    checks = _OF_ANY_LOG + (_OF_A_GROUP if "group" in cluster.features else _OF_A_CONVERSATION)
    seen = [f"promise {at}: {how}" for at, check in checks for how in check(cluster, application)]
    return seen + found
