"""What the application does to a conversation, at random, from several processes."""

import json
from datetime import UTC, datetime

from attrs import evolve

from turnfold.adapters.stores import Batch
from turnfold.core.log import exports
from turnfold.core.values import events as e
from turnfold.core.views.status import LogStatus

from .agents import TAG
from .callers import Watch
from .tools import taint

WEIGHTS = {
    "send": 10,
    "send_again": 2,
    "stream": 1,
    "submit": 2,
    "schedule": 2,
    "unschedule": 0.5,
    "add_message": 1,
    "type": 2,
    "judge": 3,
    "resolve": 2,
    "watch": 1,
    "cancel": 2,
    "pause": 1,
    "resume": 2,
    "update_state": 1,
    "set_history_mode": 1,
    "transfer": 1,
    "compact": 1,
    "restart": 2,
    "reset": 0.5,
    "end": 0.2,
}
_ALWAYS = ("send", "judge", "resolve", "resume")
_WHENS = [*["after_turn"] * 6, *["next_step"] * 3, "now"]
EDITED_ORDER = 5


class Actions:
    def __init__(self, application):
        self._application, self._cluster = application, application.cluster
        self._dice = dice = application.cluster.dice
        self._weights = {
            kind: it for kind, it in WEIGHTS.items() if kind in _ALWAYS or dice.random() < 0.5
        }
        if application.compaction is None:  # the agent's own model would be asked for the summary
            self._weights.pop("compact", None)
        features = self._cluster.features
        if "deferred calls" not in features:
            del self._weights["resolve"]
        self._weights |= {
            kind: 3 for kind in ("import", "fork", "rewind") if f"{kind}s" in features
        }
        if "imports" in features:  # a timer would keep them out
            self._weights.pop("schedule", None)
        self._export = None
        self._keyed, self._shown = [], {}
        self._seats = [application.new_caller() for _ in range(dice.randint(1, 3))]
        self._workers = dice.randint(1, 2)

    def act_at_random(self):
        application, dice = self._application, self._dice
        if self._cluster.disk.events and self._cluster.strikes("deleted log"):
            self._delete()
        application.keep_workers(self._workers)
        kind = self._choose()
        seat = dice.randrange(len(self._seats))
        if kind == "restart":
            self._close(self._seats[seat])
        if kind == "restart" or not self._seats[seat].process.is_alive:
            self._seats[seat] = application.new_caller()
        caller = self._seats[seat]
        chat, do = caller.chat, application.do
        match kind:
            case "send" | "stream" | "submit" | "send_again" | "schedule":
                self._send(caller, kind)
            case "unschedule":
                key = dice.choice(self._keyed[-3:] or ["none"])
                do(caller, kind, chat.unschedule(key), key)
            case "add_message":
                text = f"a note {taint(self._cluster) if caller.has_guards else ''}"
                do(caller, kind, chat.add_message(dice.choice(["user", "assistant"]), text))
            case "type":
                self._type(caller)
            case "judge":
                self._judge(caller)
            case "resolve":
                self._resolve(caller)
            case "watch":
                watch = Watch(dice.choice([0, dice.randint(0, len(self._cluster.disk.events))]))
                do(caller, kind, caller.watch(watch), detail=watch)
            case "update_state":
                do(caller, kind, chat.update_state("count", dice.randrange(3)))
            case "set_history_mode":
                mode = dice.choice(["full", "none", "last-n", "last-n"])
                do(caller, kind, chat.set_history_mode(mode, dice.randint(1, 6)))
            case "transfer":
                do(caller, kind, chat.transfer(dice.choice(caller.agents)))
            case "import":
                self._import(caller)
            case "fork":
                at, id = dice.randint(1, len(self._cluster.disk.events) + 1), application.new_tag()
                do(caller, kind, caller.fork(at, id), id, at)
            case "rewind":
                sent = [it.seq for it in self._cluster.disk.events if it.type == "input_queued"]
                do(caller, kind, chat.rewind(dice.choice([None, None, *sent[-3:]])))
            case "restart":
                for act in application.serving[:1]:
                    application.cancel(act)
            case "reset" | "end":
                do(caller, kind, getattr(chat, f"{kind}_conversation")())
            case _:
                do(caller, kind, getattr(chat, kind)())

    def _choose(self):
        """Often it is what the conversation waits for, so that runs get deep."""
        dice, state = self._dice, self._cluster.disk.state
        is_idle = not (state.turn or state.inbox or state.background or state.timers)
        awaited = {
            "import": "import" in self._weights and state.last_turn and is_idle,
            "rewind": "rewind" in self._weights and state.last_turn and is_idle,
            "reset": state.ended,
            "resume": state.paused,
            "judge": state.pending_approvals,
            "resolve": state.deferred_calls,
        }
        if (kinds := [kind for kind, it in awaited.items() if it]) and dice.random() < 0.6:
            return dice.choice(kinds)
        return dice.choices(list(self._weights), list(self._weights.values()))[0]

    def _send(self, caller, kind):
        dice, chat = self._dice, caller.chat
        if kind == "send_again" and self._keyed:
            tag = key = dice.choice(self._keyed[-3:])
        else:
            tag = self._application.new_tag()
            key = tag if kind == "schedule" else dice.choice([tag, None])
            self._keyed += [tag] if key else []
        text, when = f"{tag} {taint(self._cluster)}", dice.choice(_WHENS)
        if kind == "schedule":
            due = self._cluster.clock.now_ms() / 1000 + dice.choice([0, 0.5, 2, 6])
            at, when = datetime.fromtimestamp(due, UTC), "after_turn"
            work = chat.submit(text, key=key, at=at, notice=dice.random() < 0.5)
        else:
            methods = {"submit": chat.submit, "stream": caller.stream}
            work = methods.get(kind, chat.send_message)(text, when=when, key=key)
        kind = "submit" if kind in ("submit", "schedule") else "send"
        self._application.do(caller, kind, work, tag, when)

    def _close(self, caller):
        """If none of its calls is under way. It may still be running a background call."""
        acts = (act for act in self._application.acts if act.caller is caller)
        if caller.process.is_alive and all(act.task.done() for act in acts):
            caller.is_closed = True
            self._application.do(caller, "close", caller.close())

    def _type(self, caller):
        if not caller.is_remote:
            if caller.listening is None or caller.listening.task.done():
                work = caller.chat.listen(caller.queue)
                caller.listening = self._application.do(caller, "listen", work)
            caller.typed.append(tag := self._application.new_tag())
            caller.queue.put_nowait(tag)

    def _with_others(self, caller):
        """Often several people answer one request at once, and not always alike."""
        alive = (each for each in self._seats if each.process.is_alive)
        return [caller, *(each for each in alive if self._dice.random() < 0.4)]

    def _judge(self, caller):
        """Perhaps from a page that is out of date. The act notes what its approver saw, or gave."""
        dice, do, state = self._dice, self._application.do, self._cluster.disk.state
        self._shown |= {call.id: call.checked_arguments for call in state.pending_approvals}
        if not self._shown:
            return self._send(caller, "send")
        id = dice.choice(list(self._shown)[-3:])
        for each in self._with_others(caller):
            match dice.choice(["approve"] * 5 + ["deny", "deny", "edit"]):
                case "approve":
                    do(each, "approve", each.chat.approve(id), id, self._shown[id])
                case "deny":
                    do(each, "deny", each.chat.deny(id), id)
                case "edit":
                    edit = {"order": EDITED_ORDER}
                    do(each, "approve", each.chat.approve(id, arguments=edit), id, edit)
        return None

    def _resolve(self, caller):
        """As soon as the tool has asked, so perhaps before it has returned."""
        asked = [it.call_id for it in self._cluster.effects if it.tool == "credit_check"]
        id = self._dice.choice(asked[-2:] or ["no such call"])
        for each in self._with_others(caller):
            score = f"score {self._dice.choice([700, 700, 500])}"
            self._application.do(each, "resolve", each.chat.resolve(id, score), id, score)

    def _import(self, caller):
        """An export of any earlier moment, open calls and all. Its messages count as new ones."""
        cluster = self._cluster
        if self._export is None or self._dice.random() < 0.5:
            export = exports.export(cluster.disk.state, "", cluster.clock.now_ms())
            self._export = json.loads(TAG.sub("(imported)", json.dumps(export)))
        self._application.do(caller, "import", caller.chat.import_conversation(self._export))

    def _delete(self):
        """Others take the id at once, and their log may reach the very length of the old one."""
        cluster, length = self._cluster, len(self._cluster.disk.events)
        cluster.disk.erase()
        if self._dice.random() < 0.6:
            filler = [e.Opened(), *[e.ValueSet("metadata", "visits", "1")] * (length - 1)]
            stamped = [
                evolve(it, seq=seq, id=cluster.clock.token(), at=cluster.clock.now_ms())
                for seq, it in enumerate(filler, 1)
            ]
            cluster.disk.write(Batch(stamped, follows="", status=LogStatus("idle")), None)
        self._keyed, self._shown = [], {}
        self._seats[0] = self._application.new_caller()
