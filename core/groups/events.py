"""Everything that can happen to a group. Each `type` starts with `group_`.

An *episode* is one turn of one agent, in a conversation of its own: a speech, or a request for a
summary. Its events are kept in the group's log, each inside a `GroupStep`.
"""

from typing import Literal

from attrs import field, frozen

from ..values.events import Event
from ..values.jsontext import clean

Purpose = Literal["speech", "summary"]


@frozen(slots=False)
class TopicSet(Event):
    """A group's first event. It recurs if the group is opened with another topic."""

    type = "group_topic_set"
    topic: str = field(converter=clean)


@frozen(slots=False)
class LineAdded(Event):
    type = "group_line_added"
    speaker: str = field(converter=clean)
    text: str = field(converter=clean)


@frozen(slots=False)
class EpisodeStarted(Event):
    """The agent is asked `transcript.join(prompt)`.

    Leaving the transcript out of each prompt is what keeps the log's growth linear.
    """

    type = "group_episode_started"
    speaker: str
    prompt: tuple[str, ...]
    purpose: Purpose = "speech"


@frozen(slots=False)
class GroupStep(Event):
    """The next event of the latest episode. It takes its `id` and `at` from this one."""

    type = "group_step"
    event: Event


@frozen(slots=False)
class GroupSummarized(Event):
    """`text` now stands for the first `upto` entries of the history."""

    type = "group_summarized"
    text: str = field(converter=clean)
    upto: int


@frozen(slots=False)
class GroupReset(Event):
    type = "group_reset"
