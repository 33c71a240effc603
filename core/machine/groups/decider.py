"""`decide` for a group: who speaks next, and when the history is summarised.

What a caller has asked for is its own affair, and is not in the log: a run that crashes keeps its
finished speeches, and no more are made. So `decide` takes the caller's `Plan`, and gives the next.
"""

from typing import Literal, NamedTuple

from attrs import evolve, frozen

from turnfold.core.context.digest import Digest
from turnfold.core.values.commands import Record
from turnfold.core.values.problem import Problem

from .. import intents as conversation
from . import intents, prompts
from .events import GroupStep, GroupSummarized, Purpose
from .speakers import Speech, unknown_agent
from .state import SUMMARY_SPEAKER, Entry, Episode, GroupState


@frozen(kw_only=True)
class Plan:
    speakers: frozenset[str]  # the agents that the caller has
    threshold: int | None = None  # in words; None for no automatic summaries
    template: str | None = None  # of a request for a summary
    can_summarize: bool = True  # it has a model for that

    # What is left to do, in this order.
    finishes: Literal["nothing", "interrupted", "failed too"] = "nothing"  # the latest speech
    summarizes_if_due: bool = False  # a failure of this one is only reported
    speeches: tuple[Speech, ...] = ()
    summarizes: Literal["no", "if due", "now"] = "no"
    resets: bool = False

    # Where it has got to.
    playing: int = 0  # the `seq` of the episode that is under way
    summary: "_Summary | None" = None
    spoken: tuple[Episode, ...] = ()
    has_summarized: bool = False
    news: Entry | None = None  # to be shown

    @property
    def writes(self) -> bool:
        """Whether it is sure to add to the log, which must then have its topic."""
        return bool(self.speeches) or self.resets or self.summarizes == "now"


class _Summary(NamedTuple):
    of: GroupState
    left: Digest | str | Problem
    is_asked_for: bool


class Begin(NamedTuple):
    """Start an episode, with `intents.begin`."""

    speaker: str
    prompt: str
    purpose: Purpose


class Play(NamedTuple):
    """Drive the episode's turn to its end."""

    episode: Episode


class Show(NamedTuple):
    """A line has joined the history, or an automatic summary has failed."""

    news: Entry | Problem


class Finish(NamedTuple):
    problem: Problem | None = None


Command = Begin | Play | Record | Show | Finish

TAKEN_OVER = Problem("lock_lost", "another process has taken over this group")


def decide(state: GroupState, plan: Plan) -> tuple[Command, Plan]:
    if plan.news is not None:
        return Show(plan.news), evolve(plan, news=None)
    if plan.playing:
        return _follow_episode(state, plan)
    if plan.summary is not None:
        return _follow_summary(state, plan, plan.summary)
    if plan.finishes != "nothing":
        return _finish_speech(
            state, evolve(plan, finishes="nothing"), plan.finishes == "failed too"
        )
    if plan.summarizes_if_due:
        plan = evolve(plan, summarizes_if_due=False)
        return _summarize(state, plan, is_summary_due(state, plan.threshold), is_asked_for=False)
    if plan.speeches:
        speech, plan = plan.speeches[0], evolve(plan, speeches=plan.speeches[1:])
        return _begin(
            state, plan, Begin(speech.speaker, prompts.speech_prompt(state, speech), "speech")
        )
    if plan.summarizes != "no":
        is_due = plan.summarizes == "now" or is_summary_due(state, plan.threshold)
        is_wanted = is_due and bool(state.history)
        return _summarize(state, evolve(plan, summarizes="no"), is_wanted, is_asked_for=True)
    if plan.resets:
        return Record(tuple(intents.reset(state))), evolve(plan, resets=False)
    return Finish(), plan


def is_summary_due(state: GroupState, threshold: int | None) -> bool:
    """Whoever finishes an open speech asks again afterwards."""
    return threshold is not None and state.words > threshold and state.open_speech is None


def _begin(state: GroupState, plan: Plan, begin: Begin) -> tuple[Command, Plan]:
    """An open speech was finished first, so one that is open now is another process's."""
    return Finish(TAKEN_OVER) if state.open_speech else begin, evolve(plan, playing=state.seq + 1)


def _finish_speech(state: GroupState, plan: Plan, reopens: bool) -> tuple[Command, Plan]:
    speech = state.episode
    if speech is None or speech.purpose != "speech":
        return decide(state, plan)
    reopening = conversation.resume(speech.state) if reopens else []
    if isinstance(reopening, Problem) or not (speech.state.turn or reopening):
        return decide(state, plan)
    if problem := unknown_agent(speech.speaker, sorted(plan.speakers)):
        advice = "its speech is unfinished, so add it again, or reset the conversation"
        return Finish(Problem(problem.kind, f"{problem.message}: {advice}")), plan
    return Record(tuple(map(GroupStep, reopening))), evolve(plan, playing=speech.seq)


def _follow_episode(state: GroupState, plan: Plan) -> tuple[Command, Plan]:
    episode = state.episode
    if episode is None or episode.seq != plan.playing:
        return Finish(TAKEN_OVER), plan
    if (turn := episode.state.last_turn) is None:
        return Play(episode), plan
    plan = evolve(plan, playing=0)
    if (summary := plan.summary) is not None and isinstance(summary.left, Digest):
        left = summary.left.after(turn.problem or turn.answer_text)
        return decide(state, evolve(plan, summary=summary._replace(left=left)))
    if turn.problem is not None:
        return Finish(turn.problem), plan
    line = Entry(episode.speaker, turn.answer_text)
    return Show(line), evolve(plan, spoken=(*plan.spoken, episode), summarizes_if_due=True)


def _summarize(
    state: GroupState, plan: Plan, is_wanted: bool, *, is_asked_for: bool
) -> tuple[Command, Plan]:
    """Condense the history as it is now. If that overflows the model, go part by part."""
    if not is_wanted:
        return decide(state, plan)
    left: Digest | Problem = Digest(state.transcript, len(state.transcript))
    if not plan.can_summarize:
        left = Problem("invalid_input", "a summary needs a Summarizer's model, or an agent")
    return decide(state, evolve(plan, summary=_Summary(state, left, is_asked_for)))


def _follow_summary(state: GroupState, plan: Plan, summary: _Summary) -> tuple[Command, Plan]:
    left, done = summary.left, evolve(plan, summary=None)
    if isinstance(left, Digest):
        prompt = prompts.summary_prompt(summary.of, plan.template, left.summary, left.chunk)
        return _begin(state, plan, Begin(SUMMARY_SPEAKER, prompt, "summary"))
    if isinstance(left, Problem):
        return Finish(left) if summary.is_asked_for else Show(left), done
    condensed = GroupSummarized(left, len(summary.of.history))
    return Record((condensed,)), evolve(
        done, has_summarized=True, news=Entry(SUMMARY_SPEAKER, left)
    )
