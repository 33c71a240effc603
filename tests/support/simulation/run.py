"""One seed, from start to verdict."""

import contextlib
import logging
from types import SimpleNamespace
from unittest import mock

from turnfold import listening
from turnfold import session as handle
from turnfold import worker as work_finder
from turnfold.adapters.stores import base as base_store
from turnfold.adapters.threads import Threads
from turnfold.core.context import prompts
from turnfold.core.log import snapshots
from turnfold.core.machine.decider import has_work
from turnfold.core.machine.waits import next_deadline
from turnfold.engine import log

from .actions import Actions
from .apps import verdict as apps_verdict
from .apps.actions import Apps
from .callers import ENDLESS, Application
from .cluster import Cluster
from .group import GroupActions, Member
from .verdict import breaches

PATIENCE = 120  # seconds of virtual time without a new event, after which a call has hung
_SLOW_POLLS = [
    (log, "SHORTEST_POLL", 0.1),
    (log, "LONGEST_POLL", 0.8),
    (listening, "LONGEST_POLL", 0.8),
    (work_finder, "_POLL", 0.8),
]


class Failed(AssertionError):
    def __init__(self, seed, cluster, problems):
        command = f"python tests/simulation/sweep.py {seed} {seed} --trace"
        super().__init__("\n".join([f"seed {seed} fails; see it with: {command}", *problems]))
        self.cluster, self.problems = cluster, problems


def simulate(seed):
    """Run a seed and give its cluster, or raise `Failed`."""
    cluster = Cluster(seed)
    if "two apps" in cluster.features:
        application, play, judge = Apps(cluster), _play_two_apps, apps_verdict.breaches
    else:
        application, play, judge = Application(cluster), _play, breaches
    problems = []
    with _as_separate_processes(cluster), _at_its_own_pace(cluster):
        try:
            play(cluster, application)
        except AssertionError as error:
            problems.append(f"liveness: {error}")
        finally:
            problems += judge(cluster, application)
            for process in cluster.processes:
                process.crash()
            with contextlib.suppress(AssertionError):  # a spin has been reported above
                cluster.loop.run(PATIENCE)
    if problems:
        raise Failed(seed, cluster, problems)
    return cluster


def _play(cluster, application):
    is_group = "group" in cluster.features
    _stir(cluster, (GroupActions if is_group else Actions)(application))
    _wind_up(cluster, application)
    (_recover_group if is_group else _recover)(cluster, application)


def _play_two_apps(cluster, apps):
    """Workers serve the store from the start. In the end they, and then people, finish all work."""
    loop, dice, disk = cluster.loop, cluster.dice, cluster.disk
    chances, cluster.chances = cluster.chances, {}
    apps.start_workers()
    loop.run(3)
    cluster.chances = chances
    for _ in range(dice.randint(15, 40)):
        apps.act_at_random()
        is_down = loop.time() < cluster.providers_down_until
        loop.run(dice.expovariate(1 / dice.choice([0.1, 1, 30 if is_down else 2])))

    cluster.note("-- the faults stop")
    cluster.chances = {}
    loop.run(max(cluster.down_until, cluster.providers_down_until, loop.time()) - loop.time())
    loop.run(10)  # for those who were waiting to try the store again
    apps.start_workers()
    assert _run_until(cluster, apps.is_at_rest), "work is stranded, though a worker is there"
    for id in dict.fromkeys(it.id for it in disk.logs):
        for attempt in range(100):
            if not disk.state_of(id).has_open_work:
                break
            _await(cluster, [apps.next_move(id, attempt)])
            if not disk.state_of(id).pending_approvals:
                loop.run(5)
        else:
            raise AssertionError("the work never ends")
    _await(cluster, [act for act in apps.acts if act.kind not in ENDLESS])
    apps.has_caught_up = True


@contextlib.contextmanager
def _as_separate_processes(cluster):
    """No worker shares a process with a caller, and these short logs are cached and distilled."""

    def note(record):
        cluster.note(f"logged: {record.getMessage()}")
        if record.exc_info and record.levelno >= logging.WARNING:
            cluster.logged.append(record.exc_info[1])

    def refuse_thread(*_):
        cluster.loop.errors.append(error := RuntimeError("a thread would race the virtual clock"))
        raise error

    wall_clock = SimpleNamespace(time_ns=lambda: cluster.clock.now_ms() * 1_000_000)
    with (
        mock.patch.object(base_store, "time", wall_clock),
        mock.patch.object(Threads, "run", refuse_thread),
        mock.patch.object(handle, "wake_workers", lambda id: None),
        mock.patch.object(snapshots, "_FEWEST_EVENTS", 15),
        mock.patch.object(prompts, "DISTILL_EVERY", 2),
        mock.patch.object(logging.getLogger("turnfold"), "handle", note),
    ):
        yield


@contextlib.contextmanager
def _at_its_own_pace(cluster):
    with contextlib.ExitStack() as patches:
        for target in _SLOW_POLLS if "slow polls" in cluster.features else ():
            patches.enter_context(mock.patch.object(*target))
        yield


def _stir(cluster, actions):
    dice = cluster.dice
    pace = dice.choice([0.15, 0.5, 1, 1.5])
    for _ in range(dice.randint(8, 30)):
        actions.act_at_random()
        cluster.loop.run(dice.expovariate(1 / pace) if dice.random() < 0.8 else 0)
    cluster.loop.run(dice.random() * 2)


def _wind_up(cluster, application):
    """The faults stop. Every call must now return, and no work may be left lying."""
    cluster.note("-- the faults stop")
    cluster.chances, cluster.is_winding_up = {}, True
    cluster.loop.run(max(cluster.down_until - cluster.loop.time(), 0))
    for act in application.serving:  # whose end may have been decided already
        application.cancel(act)
    cluster.loop.run(1)
    application.keep_workers(1)
    _await(cluster, [act for act in application.acts if act.kind not in ENDLESS])
    if "group" in cluster.features:
        return
    listeners = [act for act in application.acts if act.kind == "listen" and not act.task.done()]
    if application.serving or (listeners and len(cluster.disk.lives) == 1):
        _run_until(cluster, lambda: _is_at_rest(cluster) and not _is_typing(listeners))
        # A listener's end may have been decided before the faults stopped.
        if application.serving or not all(act.was_cancelled for act in listeners):
            assert _is_at_rest(cluster), "work is stranded, though a worker or a listener is there"
    else:
        _run_until(cluster, lambda: not cluster.locks)
        cluster.loop.run(2)
        _run_until(cluster, lambda: not cluster.locks)
        # What is submitted after the last driver has gone does wait for the next one.
        was_left = has_work(cluster.disk.state) and has_work(cluster.state_at_unlock)
        assert not was_left or _was_stopped_short(cluster, application), "a driver left work behind"
    for act in listeners:
        application.cancel(act)
    _await(cluster, listeners)
    assert _run_until(cluster, lambda: not cluster.locks), "the lock is held, and nobody drives"


def _is_at_rest(cluster):
    state = cluster.disk.state
    return not has_work(state) and (state.paused or next_deadline(state) is None)


def _is_typing(listeners):
    return any(not act.caller.queue.empty() for act in listeners if not act.task.done())


def _was_stopped_short(cluster, application):
    return (
        cluster.struck.keys() & {"long outage", "lost lock", "deleted log"}
        or any(not process.is_alive for process in cluster.processes)
        or any(act.was_cancelled or act.kind == "close" for act in application.acts)
    )


def _recover(cluster, application):
    """Whatever state that has left, a new process can see all of the work to its end."""
    caller = application.new_caller(may_be_remote=False)
    chat, disk = caller.chat, cluster.disk

    def do(kind, work, subject=None, detail=None):
        act = application.do(caller, kind, work, subject, detail)
        _await(cluster, [act])
        return None if act.task.exception() else act.task.result().value_or(None)

    tag, reply = application.new_tag(), None
    for _ in range(200):
        state = disk.state
        if state.ended:
            do("reset", chat.reset_conversation())
        elif state.paused:
            do("resume", chat.resume())
        elif pending := state.pending_approvals:
            id = pending[0].id
            if not do("approve", chat.approve(id), id, pending[0].checked_arguments):
                do("resume", chat.resume())  # one that comes too late drives nothing
        elif deferred := state.deferred_calls:
            id = deferred[0].id
            if not do("resolve", chat.resolve(id, "score 1"), id, "score 1"):
                do("resume", chat.resume())
        elif not (reply and reply.status == "done"):
            reply = do("send", chat.send_message(tag, key=tag), tag)
            if reply is None and "budgets" in cluster.features:  # a summary may spend one turn's
                tag = application.new_tag()
                reply = do("send", chat.send_message(tag, key=tag), tag)
            assert reply, "the last message was not answered"
        elif state.turn or state.inbox or state.background or state.timers or state.children:
            cluster.loop.run(1)
            do("resume", chat.resume())
        else:
            break
    else:
        raise AssertionError("the work never ends")
    _run_until(cluster, lambda: not cluster.locks)
    for each in application.callers:
        if each.process.is_alive and not each.is_closed:
            _await(cluster, [application.do(each, "refresh", each.chat.refresh())])
    watching = [act for act in application.acts if act.kind == "watch" and not act.task.done()]
    _run_until(cluster, lambda: all(_has_seen_all(act, disk) for act in watching))
    application.has_caught_up = True


def _has_seen_all(act, disk):
    items = act.detail.items
    return act.task.done() or (items and items[-1] == disk.events[-1])


def _recover_group(cluster, application):
    """An interrupted speech is finished first, and if it fails, so does the call that found it."""
    member = Member(application)
    for _ in range(2 if cluster.disk.state.open_speech else 1):
        act = application.do(member, "speak", member.chat.converse("sales", "Sum it up."))
        _await(cluster, [act])
        if has_spoken := act.task.exception() or act.task.result().value_or(None):
            break
    assert has_spoken, "the last speech failed"
    assert not cluster.disk.state.open_speech and not cluster.locks, "a speech never ends"


def _run_until(cluster, is_done):
    """Whether it came to hold before the log stopped growing."""
    for _ in range(5):
        written = len(cluster.disk.lines)
        cluster.loop.run(PATIENCE, until=is_done)
        if is_done() or len(cluster.disk.lines) == written:
            break
    return is_done()


def _await(cluster, acts):
    waiting = list(acts)

    def is_done():
        while waiting and waiting[-1].task.done():
            waiting.pop()
        return not waiting

    _run_until(cluster, is_done)
    hung = [f"{act.kind} {act.subject}" for act in acts if not act.task.done()]
    assert not hung, f"these calls hang: {hung}"
