"""AG-UI 1.0: a run's events. Where a client's messages are not the log's, a snapshot mends them."""

from collections.abc import Container, Iterable, Iterator
from datetime import UTC, datetime

from ag_ui import core as ag
from attrs import evolve

from turnfold.core.values.jsontext import dump
from turnfold.core.values.problem import Problem
from turnfold.core.views.chat.access import Access
from turnfold.core.views.chat.items import CallItem, MessageItem
from turnfold.core.views.chat.runs import for_client, in_protocol, to_decide
from turnfold.core.views.chat.transcript import Transcript

from .ag_ui_history import history, outline, result_id
from .encoder import Encoder, Kind

_VERDICT_SCHEMA = {
    "type": "object",
    "properties": {"approved": {"type": "boolean"}, "reason": {"type": "string"}},
    "required": ["approved"],
}


class AgUiEncoder(Encoder):
    def __init__(self, transcript: Transcript, access: Access, given: ag.RunAgentInput) -> None:
        super().__init__(transcript, access)
        self._thread_id, self._run_id = given.thread_id, given.run_id
        self._note_client_has(given.messages)

    def begin(self) -> None:
        self._say(ag.RunStartedEvent(thread_id=self._thread_id, run_id=self._run_id))
        self._resync(untold=self.turns)

    def begin_turn(self, number: int) -> None:
        self._resync(untold={it for it in self.turns if it >= number})

    def open_text(self, kind: Kind, reply: str) -> None:
        if kind == "text":
            self._texts.setdefault(reply, "")
            self._say(ag.TextMessageStartEvent(message_id=reply, role="assistant"))
        else:
            self._say(ag.ReasoningStartEvent(message_id=f"{reply}-reasoning"))
            self._say(ag.ReasoningMessageStartEvent(message_id=f"{reply}-reasoning"))

    def add_text(self, kind: Kind, reply: str, text: str) -> None:
        if kind == "text":
            self._texts[reply] += text
            self._say(ag.TextMessageContentEvent(message_id=reply, delta=text))
        else:
            self._say(ag.ReasoningMessageContentEvent(message_id=f"{reply}-reasoning", delta=text))

    def close_text(self, kind: Kind, reply: str) -> None:
        if kind == "text":
            self._say(ag.TextMessageEndEvent(message_id=reply))
        else:
            self._say(ag.ReasoningMessageEndEvent(message_id=f"{reply}-reasoning"))
            self._say(ag.ReasoningEndEvent(message_id=f"{reply}-reasoning"))

    def take_back(self, reply: str) -> None:
        self._resync()

    def has_text(self, item: MessageItem) -> bool:
        return self._texts.get(item.reply) == item.message.text

    def show_call(self, item: CallItem) -> None:
        id, parent = item.call.id, item.reply or item.id
        if id not in self._arguments:
            self._texts.setdefault(parent, "")
            self._arguments[id] = arguments = dump(item.call.checked_arguments)
            name = item.call.name
            self._say(
                ag.ToolCallStartEvent(
                    tool_call_id=id, tool_call_name=name, parent_message_id=parent
                )
            )
            self._say(ag.ToolCallArgsEvent(tool_call_id=id, delta=arguments))
            self._say(ag.ToolCallEndEvent(tool_call_id=id))
        if item.result is not None and id not in self._answered:
            self._answered.add(id)
            content = item.result.content
            self._say(
                ag.ToolCallResultEvent(
                    message_id=result_id(item), tool_call_id=id, content=content, role="tool"
                )
            )

    def end(self, problem: Problem | None) -> None:
        self._resync()
        outcome: ag.RunFinishedOutcome
        if problem is not None and problem.kind != "cancelled":
            self._say(ag.RunErrorEvent(message=problem.message, code=problem.kind))
            return
        if problem is not None:
            outcome = ag.RunFinishedCancelledOutcome()
        elif calls := to_decide(self.transcript, self.access):
            outcome = ag.RunFinishedInterruptOutcome(interrupts=[_interrupt(it) for it in calls])
        else:
            ids = [item.call.id for item in for_client(self.transcript)]
            outcome = ag.RunFinishedSuccessOutcome(pending_tool_call_ids=ids or None)
        self._say(
            ag.RunFinishedEvent(thread_id=self._thread_id, run_id=self._run_id, outcome=outcome)
        )

    def _say(self, event: ag.BaseEvent) -> None:
        self.write(event.model_dump_json(by_alias=True))

    def _note_client_has(self, messages: Iterable[ag.Message]) -> None:
        self._texts, self._arguments, self._answered = outline(messages)

    def _items(self, untold: Container[int]) -> Iterator[MessageItem | CallItem]:
        """What the client should have. The news of the `untold` turns will come as events."""
        for item in (*self.transcript.items, *self.transcript.queued()):
            shown = in_protocol(item, self.access)
            if (
                isinstance(item, CallItem)
                and item.is_client_tool
                and item.call.id in self._arguments
            ):
                shown = shown or item  # it stays while its result is being stored
            if isinstance(shown, MessageItem) and not shown.is_discarded:
                if item.turn not in untold or not shown.reply or self._texts.get(shown.reply):
                    yield shown
            elif isinstance(shown, CallItem):
                if item.turn not in untold or shown.call.id in self._answered:
                    yield shown
                elif shown.call.id in self._arguments:
                    yield evolve(shown, result=None)

    def _resync(self, untold: Container[int] = ()) -> None:
        messages = history(self._items(untold))
        texts, arguments, answered = outline(messages)
        kept = [id for id in self._texts if id in texts]
        is_in_order = kept == list(texts)[: len(kept)]
        has = self._texts, self._arguments, self._answered
        if is_in_order and has == (texts, arguments, answered):
            return
        if not is_in_order:  # a client keeps its own order, and adds what it lacks at the end
            self._say(ag.MessagesSnapshotEvent(messages=[]))
        self._say(ag.MessagesSnapshotEvent(messages=messages))
        self._note_client_has(messages)


def _interrupt(item: CallItem) -> ag.Interrupt:
    due = item.due_at and datetime.fromtimestamp(item.due_at / 1000, UTC).isoformat()
    return ag.Interrupt(
        id=item.approval_id or item.call.id,
        reason="tool_call",
        message=f"Approve {item.call.name} with {dump(item.call.checked_arguments)}?",
        tool_call_id=item.call.id,
        response_schema=_VERDICT_SCHEMA,
        expires_at=due or None,
    )
