"""What the application does to a group, at random, from several processes."""

from attrs import evolve

from turnfold import AsyncGroup, Summarizer

from .agents import SUMMARIZER, agents_of
from .store import LOG
from .tools import is_large


class Member:
    """One process of the application, with its object for the group."""

    def __init__(self, application):
        self.process = application.cluster.start_process()
        self.chat = self.process.context.run(
            AsyncGroup,
            "Orders",
            id=LOG,
            store=self.process,
            summarizer=Summarizer(SUMMARIZER, threshold=application.cluster.dice.choice([6, 25])),
            approve=is_large,
        )
        support, _ = agents_of(application.cluster, is_next_release=application.is_next_release())
        self.chat.add_agent(support)
        self.chat.add_agent(evolve(support, name="sales", transfers=[]))


class GroupActions:
    def __init__(self, application):
        self._application, self._dice = application, application.cluster.dice
        self._seats = [Member(application) for _ in range(self._dice.randint(1, 3))]

    def act_at_random(self):
        application, dice = self._application, self._dice
        seat = dice.randrange(len(self._seats))
        if not self._seats[seat].process.is_alive:
            self._seats[seat] = Member(application)
        member = self._seats[seat]
        match kind := dice.choice([*["converse", "add_line"] * 3, "run", "resume", "reset"]):
            case "converse":
                work = member.chat.converse("support", "Speak.")
            case "run":
                work = member.chat.run(["support", "sales"], "Speak.")
            case "add_line":
                tag = application.new_tag()
                return application.do(member, kind, member.chat.add_message("Ada", tag), tag)
            case "resume":
                work = member.chat.resume()
            case _:
                work = member.chat.reset_conversation()
        return application.do(member, "speak", work)
