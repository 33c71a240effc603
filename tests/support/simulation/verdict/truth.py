"""Promises 1 and 6: requests are valid, and the log is the truth."""

import json
from unittest import mock

from returns.result import Success

from support.wire_rules import violations
from turnfold import Delta
from turnfold.core import ModelFailed, ModelReplied
from turnfold.core.context.request import build_request
from turnfold.core.log import snapshots
from turnfold.core.machine import reducer, tree
from turnfold.core.machine.decider import agenda
from turnfold.core.providers import encode_request
from turnfold.core.values.commands import StartChild
from turnfold.core.values.frozen import EMPTY, NO_ENTRIES, copy_with
from turnfold.session import session_of
from turnfold.testing import promises

from ..agents import SERIAL
from .notes import is_as_written


def logs_keep_the_promises(cluster):
    """`broken_promises`, given the states and the lines that the disk has already worked out."""
    yield from (f"promise 6: {it} does not read back as written" for it in cluster.disk.misread)
    step = reducer.step
    for life in cluster.disk.lives:

        def known_step(state, event, life=life):
            is_known = event.seq < len(life.states) and event is life.events[event.seq - 1]
            return life.states[event.seq] if is_known else step(state, event)

        with (
            mock.patch.object(reducer, "step", known_step),
            mock.patch.multiple(promises, encode_event=lambda it: it, decode_event=Success),
        ):
            found = promises.broken_promises(life.events)
        yield from found


def requests_are_valid(cluster, application):
    for serial, (body, request, _) in enumerate(cluster.requests):
        model = request.model
        wrong = violations(model.dialect, json.loads(body), model.provider)
        unpaired = promises.unpaired(request.messages)
        yield from (f"request #{serial}: {how}" for how in [*wrong, *unpaired])


def requests_are_rebuilt(cluster, application):
    """Those of subagents and summaries too."""
    for life in cluster.disk.lives:
        for logged in life.events:
            path, event = tree.unnest(logged)
            if not isinstance(event, ModelReplied | ModelFailed):
                continue
            text = event.message.text if isinstance(event, ModelReplied) else str(event.fault)
            if serial := SERIAL.search(text):
                earlier = (tree.at_path(it, path) for it in reversed(life.states[: logged.seq]))
                basis = next(it for it in earlier if it.seq == event.basis)
                rebuilt = build_request(basis, event.model, stream=event.streamed)
                if encode_request(rebuilt) != cluster.requests[int(serial[1])].body:
                    yield f"the request of event {logged.seq} is not rebuilt as it was sent"
            elif not (event.guarded and event.guarded.action == "blocked"):
                yield f"event {logged.seq} answers no request that the model received"


def digests_read_the_whole_log(cluster, application):
    """A summariser or the distiller is asked the same, however little its driver had loaded."""
    for life in cluster.disk.lives:
        for logged in life.events:
            event = tree.unnest(logged)[1]
            if event.type == "child_started" and event.chunk:
                due = (task.command for task in agenda(life.states[logged.seq - 1]))
                if StartChild(event.child, event.prompt, event.chunk) not in due:
                    yield f"event {logged.seq} has another prompt than the whole log gives"


def states_are_replays(cluster, application):
    """A state that was opened lazily lacks only what a snapshot leaves out."""
    lives = cluster.disk.lives
    for caller in (each for each in application.callers if each.process.is_alive):
        log, name = session_of(caller.chat).log, caller.process.name
        view = _as_if_lazy if log.events is None else _whole
        replays = [view(it.states[log.state.seq]) for it in lives if log.state.seq < len(it.states)]
        if view(log.state) not in replays:
            yield f"the state of {name} is not the replay of the log"
        has_all = log.state.seq == len(lives[0].events) and (
            log.events is None or is_as_written(log.events, lives[0])
        )
        if application.has_caught_up and len(lives) == 1 and not (has_all or caller.is_closed):
            yield f"{name} has other events than the log"


def _as_if_lazy(state):
    """How much of the archive is at hand depends on who was distilling when it was saved."""
    trimmed = snapshots.trimmed(state)
    return copy_with(trimmed, history=copy_with(trimmed.history, archive=EMPTY))


def _whole(state):
    """A look-up may have noted in the ledger that the store has no such entry."""
    entries = {name: it for name, it in state.ledger.to_dict().items() if it is not None}
    return copy_with(state, ledger=NO_ENTRIES), entries


def watchers_see_the_log(cluster, application):
    """Each event once and in order, and before a reply the very text that it has."""
    for act in (act for act in application.acts if act.kind == "watch"):
        after, items, name = act.detail.after, act.detail.items, act.caller.process.name
        seen = [item for item in items if not isinstance(item, Delta)]
        if not any(
            is_as_written(seen, life, after, after + len(seen)) for life in cluster.disk.lives
        ):
            yield f"{name} has watched other events than the log has"
        is_live = application.has_caught_up and not act.task.done()
        if is_live and not is_as_written(seen, cluster.disk.lives[-1], after):
            yield f"{name} is still watching, and has seen {len(seen)} events after {after}"
        text = ""
        for item in items:
            if isinstance(item, Delta):
                text = "" if item.type == "reset" else text + item.text
            elif item.type in ("model_replied", "answered"):  # by a model, or by a final tool
                if text != (said := getattr(item, "message", item).text):
                    yield f"{name} watched {text!r} before the reply {said!r}"
                text = ""
