"""One seed, from start to verdict."""

from turnfold.core import replay
from turnfold.core.machine.decider import has_work

from .callers import Application
from .cluster import Cluster
from .verdict import breaches

PATIENCE = 300  # seconds of virtual time, after which a call has hung


class Failed(AssertionError):
    def __init__(self, seed, cluster, problems):
        command = f"python tests/simulation/sweep.py {seed} {seed} --trace"
        super().__init__("\n".join([f"seed {seed} fails; see it with: {command}", *problems]))
        self.cluster, self.problems = cluster, problems


def simulate(seed):
    """Run a seed and give its cluster, or raise `Failed`."""
    cluster = Cluster(seed)
    application = Application(cluster)
    problems = []
    try:
        _stir(cluster, application)
        _wind_up(cluster, application)
        _recover(cluster, application)
    except AssertionError as error:
        problems.append(f"promise 5: {error}")
    finally:
        problems += breaches(cluster, application)
        for process in cluster.processes:
            process.crash()
        cluster.loop.run(PATIENCE)
    if problems:
        raise Failed(seed, cluster, problems)
    return cluster


def _stir(cluster, application):
    dice = cluster.dice
    pace = dice.choice([0.1, 0.4, 0.8, 1.5])
    for _ in range(dice.randint(8, 36)):
        application.act_at_random()
        cluster.loop.run(dice.expovariate(1 / pace) if dice.random() < 0.8 else 0)
    cluster.loop.run(dice.random() * 2)


def _wind_up(cluster, application):
    """The faults stop. Every call must now return, and no work may be left lying."""
    cluster.note("-- the faults stop")
    cluster.chances, cluster.is_winding_up = {}, True
    _await(cluster, [act for act in application.acts if act.kind != "listen"])
    cluster.loop.run(PATIENCE)
    listeners = [act for act in application.acts if not act.task.done()]
    if has_work(_state(cluster)):
        assert not listeners, "work is stranded, though someone is listening"
        # What is submitted after the last driver has gone does wait for the next one.
        was_left = has_work(_state(cluster, cluster.length_at_unlock))
        assert not was_left or _was_stopped_short(cluster, application), "a driver left work behind"
    for act in listeners:
        application.cancel(act)
    _await(cluster, listeners)
    cluster.loop.run(PATIENCE)
    assert not cluster.locks, "the lock is still held, though nobody is driving"


def _was_stopped_short(cluster, application):
    return (
        cluster.struck["long outage"]
        or cluster.struck["lost lock"]
        or any(not process.is_alive for process in cluster.processes)
        or any(act.was_cancelled for act in application.acts)
    )


def _recover(cluster, application):
    """Whatever state that has left, a new process can send and get an answer."""
    caller = application.new_caller()
    chat = caller.chat

    def do(kind, work, subject=None):
        act = application.do(caller, kind, work, subject)
        _await(cluster, [act])
        return act.task.result() if not act.task.exception() else None

    if _state(cluster).ended:
        do("reset", chat.reset_conversation())
    if _state(cluster).paused:
        do("resume", chat.resume())
    tag = application.new_tag()
    for _ in range(6):  # a reply has three calls at most
        result = do("send", chat.send_message(tag, key=tag), tag)
        reply = result and result.value_or(None)
        assert reply, f"the last message was not answered: {result}"
        if reply.status == "done":
            break
        assert reply.pending, f"the last message got {reply}"
        do("approve", chat.approve(reply.pending[0].id), reply.pending[0].id)
    else:
        raise AssertionError("the approvals never end")
    for each in application.callers:
        if each.process.is_alive:
            _await(cluster, [application.do(each, "refresh", each.chat.refresh())])
    application.has_caught_up = True


def _await(cluster, acts):
    cluster.loop.run(PATIENCE, until=lambda: all(act.task.done() for act in acts))
    hung = [f"{act.kind} {act.subject}" for act in acts if not act.task.done()]
    assert not hung, f"these calls hang: {hung}"


def _state(cluster, length=None):
    state = replay(cluster.disk.events[:length]).value_or(None)
    assert state is not None, "the log can no longer be opened"
    return state
