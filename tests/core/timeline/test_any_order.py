"""Timeline operations in any order, against a model that uses no positions."""

import math
from dataclasses import dataclass, field
from itertools import count, takewhile

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from turnfold import Timeline, ToolCall, ToolResult

CONSUMERS = ("default", "distiller")


@dataclass
class Slot:
    content: str
    owed_to: set = field(default_factory=lambda: set(CONSUMERS))
    reservation: str | None = None


class AnyOrder(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.timeline = Timeline(checkpoints=CONSUMERS)
        self.slots, self.summary, self.ids, self.serial = [], "", [], count()

    def text(self):
        number = next(self.serial)
        return f"{number}{'é' * (number % 5)}"

    def settled(self):
        return takewhile(lambda slot: slot.reservation is None, self.slots)

    def owed(self, name):
        return [slot for slot in self.settled() if name in slot.owed_to]

    @rule(kind=st.integers(0, 4))
    def add(self, kind):
        timeline, text = self.timeline, self.text()
        self.timeline = (
            timeline.add_user_message(text),
            timeline.add_assistant_message(text),
            timeline.add_tool_call(ToolCall(text, "f")),
            timeline.add_tool_result(ToolResult(text, "ok")),
            timeline.add_agent_transfer("a", text),
        )[kind]
        self.slots.append(Slot(self.timeline.items[-1].content))

    @rule(size=st.integers(0, 2), persisted=st.booleans())
    def load(self, size, persisted):
        slots = [Slot(self.text(), set() if persisted else set(CONSUMERS)) for _ in range(size)]
        rows = [{"role": "user", "content": slot.content} for slot in slots]
        self.timeline = self.timeline.load_items(rows, already_persisted=persisted)
        self.slots += slots

    @rule()
    def reserve(self):
        text = f"provisional {self.text()}"
        self.timeline, id = self.timeline.reserve_user_message(text)
        assert id not in self.ids
        self.ids.append(id)
        self.slots.append(Slot(text, reservation=id))

    @precondition(lambda self: self.ids)
    @rule(pick=st.integers(0, 3), blank=st.booleans())
    def seal(self, pick, blank):
        id, text = self.ids[-1 - pick % len(self.ids)], "" if blank else self.text()
        self.timeline, sealed = self.timeline.seal_user_message(id, text)
        slot = next((slot for slot in self.slots if slot.reservation == id), None)
        assert sealed == (slot is not None)
        if slot:
            slot.content, slot.reservation = text or slot.content, None

    @rule(name=st.sampled_from(CONSUMERS), handled=st.none() | st.integers(0, 3))
    def consume(self, name, handled):
        self.timeline = self.timeline.mark_checkpoint(name, count=handled)
        for slot in self.owed(name)[:handled]:
            slot.owed_to.remove(name)

    @rule()
    def summarise(self):
        self.summary = self.text()
        self.timeline = self.timeline.set_summary(self.summary)
        while self.slots and not self.slots[0].owed_to:
            del self.slots[0]

    @precondition(lambda self: len(self.slots) > 6)
    @rule()
    def clear(self):
        self.timeline, dropped = self.timeline.clear()
        assert dropped == len(self.slots)
        self.slots = []

    @invariant()
    def each_consumer_is_offered_just_what_it_is_owed_in_order(self):
        for name in CONSUMERS:
            offered = self.timeline.get_items_since_checkpoint(name)
            assert [item.content for item in offered] == [slot.content for slot in self.owed(name)]

    @invariant()
    def the_items_the_reservations_and_the_estimate_are_exact(self):
        contents = [slot.content for slot in self.slots]
        pending = [slot.reservation for slot in self.slots if slot.reservation]
        assert [item.content for item in self.timeline.items] == contents
        assert self.timeline.pending_user_message_ids() == pending
        assert self.timeline.token_estimate == math.ceil(len("".join(contents) + self.summary) / 4)


TestAnyOrder = AnyOrder.TestCase
TestAnyOrder.settings = settings(
    max_examples=100, stateful_step_count=40, derandomize=True, deadline=None, database=None
)
