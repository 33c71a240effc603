"""`Group`: the blocking face of `AsyncGroup`."""

import copy
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Self

from returns.result import Result

from turnfold.core.views.replies import Reply

from ..api.group import AsyncGroup, Summarizer
from ..api.group_fields import GroupFields
from ..api.handle import StoreChoice
from ..api.opening import BlockingFace
from ..bridge.calls import blocking
from ..engine.one_turn import Approve
from ..errors import LoopError


class Group(GroupFields, BlockingFace):
    """`AsyncGroup` without `await`. Any thread may call it."""

    _async: AsyncGroup

    def __init__(
        self,
        topic: str,
        *,
        prompts: Mapping[str, str] | None = None,
        summarizer: Summarizer | None = None,
        id: str | None = None,
        store: StoreChoice = None,
        approve: Approve | None = None,
        deps: Any = None,
    ) -> None:
        self._front(
            AsyncGroup(
                topic,
                prompts=prompts,
                summarizer=summarizer,
                id=id,
                store=store,
                approve=approve,
                deps=deps,
            )
        )

    add_message = blocking(AsyncGroup.add_message)
    converse = blocking(AsyncGroup.converse)
    run = blocking(AsyncGroup.run)
    resume = blocking(AsyncGroup.resume)
    maybe_summarize_conversation = blocking(AsyncGroup.maybe_summarize_conversation)
    summarize_conversation = blocking(AsyncGroup.summarize_conversation)
    reset_conversation = blocking(AsyncGroup.reset_conversation)

    def __or__(self, agent_id: str) -> Callable[..., Result[Reply, LoopError]]:
        """`(group | "Solver")(template, replacements)` is `converse`."""
        return partial(self.converse, agent_id)

    def clone(self) -> Self:
        """An independent group in memory. It does not inherit a speech that is under way."""
        twin = copy.copy(self)
        twin._front(self._async.clone())
        return twin

    def _front(self, group: AsyncGroup) -> None:
        self._async, self._handle, self._prompts = group, group._handle, group._prompts
