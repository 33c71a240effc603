"""Promises 1 to 6 and the rules of some features, judged by what models, tools and callers saw."""

from . import budgets, calls, copies, messages, options, told, truth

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
_OF_A_FEATURE = [
    ("final tools", options.a_final_result_is_the_answer),
    ("exclusive tools", options.exclusive_calls_run_alone),
    ("searchable tools", options.tools_are_offered_once_found),
    ("budgets", budgets.tokens_are_limited),
    ("budgets", budgets.calls_are_limited),
    ("imports", copies.an_import_replaces_the_history),
    ("rewinds", copies.a_rewind_takes_its_message_back),
    ("forks", copies.a_fork_inherits_no_work),
]


def breaches(cluster, application):
    found = list(truth.logs_keep_the_promises(cluster))
    if any(len(life.states) <= len(life.events) for life in cluster.disk.lives):
        return found  # which says what cannot be replayed
    is_group = "group" in cluster.features
    promises = _OF_ANY_LOG + (_OF_A_GROUP if is_group else _OF_A_CONVERSATION)
    checks = [(f"promise {number}", check) for number, check in promises]
    checks += [it for it in _OF_A_FEATURE if it[0] in cluster.features and not is_group]
    seen = [f"{name}: {how}" for name, check in checks for how in check(cluster, application)]
    return seen + found
