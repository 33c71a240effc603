"""Each line marked `# planted` has a type error, and no other has. `.ci/planted` checks this."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal, assert_type

from returns.result import Result

from turnfold import (
    Agent,
    AsyncConversation,
    Block,
    Conversation,
    Deferred,
    Flow,
    Guard,
    Replace,
    Reply,
    RunContext,
    ToolCall,
    ToolContext,
    Worker,
    tool,
    workflow,
)


@dataclass
class Bank:
    customer: int


@dataclass
class Branch(Bank):
    town: str


@dataclass
class Advice:
    risk: int


@dataclass
class Refusal:
    reason: str


def greet(context: RunContext[Bank]) -> str:
    return f"Customer {context.deps.customer}."


async def check(advice: Advice, context: RunContext[Bank]) -> str | None:
    return "too risky" if advice.risk > context.deps.customer else None


def redact(text: str, context: RunContext[Bank]) -> Replace | None:
    return Replace(text.strip())


def of_branch(text: str, context: RunContext[Branch]) -> Block | None:
    return Block(context.deps.town)


def of_anyone(call: ToolCall, context: RunContext[object]) -> None:
    return None


def says_no(text: str, context: RunContext[Bank]) -> bool:
    return False


def on_refusal(reply: Reply[Refusal]) -> None:
    return None


def balance(context: ToolContext[Bank]) -> int:
    return int(context.deps.account)  # planted


# Both arguments are inferred, and reach the reply.
agent = Agent("local", instructions=greet, output_type=Advice, validate_output=check)
assert_type(agent, Agent[Bank, Advice])
chat = Conversation(agent, deps=Bank(1))
assert_type(chat.send_message("Hi").unwrap().output, Advice)
assert_type(chat.approve("id").unwrap().output, Advice)
assert_type(chat.fork().unwrap().resume().unwrap().output, Advice)
assert_type(Agent("local", guards=[Guard(input=redact)]), Agent[Bank, Any])
assert_type(Agent("local", output_type=Advice | Refusal), Agent[Any, Advice | Refusal])
assert_type(Agent("local", output_type=list[Advice]), Agent[Any, list[Advice]])
assert_type(Agent("local", output_type=Literal["a", "b"]), Agent[Any, Literal["a", "b"]])
assert_type(Agent("local", output_type=Annotated[int, "cents"]), Agent[Any, int])
Agent[Branch, Advice]("local", guards=[Guard(input=redact), Guard(call=of_anyone)])


# Without type arguments, anything goes.
def untyped(kind: type, given: Any, context: ToolContext) -> Agent:
    print(context.deps.anything)
    reply: Reply = Conversation(Agent("local"), deps=5).send_message("Hi").unwrap()
    print(reply.output.anything)
    Agent("local", output_type=None)
    Agent("local", output_type=given)
    return Agent("local", output_type=kind)


Conversation(agent, deps="a bank")  # planted
AsyncConversation(agent, deps=Advice(1))  # planted
Conversation(agent, on_message=on_refusal)  # planted
print(chat.send_message("Hi").unwrap().output.rsik)  # planted
text: str = chat.resolve("id", 1).unwrap().output  # planted
Agent[Bank, Advice]("local", output_type=Refusal)  # planted
Agent[Advice, Advice]("local", instructions=greet)  # planted
Agent("local", output_type=Refusal, validate_output=check)  # planted
Agent[Bank, Advice]("local", guards=[Guard(input=of_branch)])  # planted
Guard(input=says_no)  # planted
Guard(call=redact)  # planted
either = Conversation(Agent("local", output_type=Advice | Refusal))
print(either.send_message("Hi").unwrap().output.risk)  # planted


async def main() -> None:
    reply = (await AsyncConversation(agent, deps=Bank(1)).send_message("Hi")).unwrap()
    assert_type(reply.output, Advice)
    print(reply.output.reason)  # planted


@tool(needs_approval=True)
def assess(customer: int, context: ToolContext[Bank]) -> Advice:
    return Advice(customer)


async def appeal() -> Result[Refusal, str]:
    raise NotImplementedError


def ask_bureau() -> int | Deferred:
    return Deferred()


def ask_anyone() -> Deferred:
    return Deferred()


@workflow(tools=[assess, appeal, ask_bureau, ask_anyone, agent])
async def lend(flow: Flow[Bank], branch: Branch) -> Advice:
    assert_type(flow.deps, Bank)
    assert_type(await flow.call(appeal), Refusal)
    assert_type(await flow.call(ask_bureau), int)
    assert_type(await flow.call(ask_anyone), Any)
    assert_type(await flow.call("assess", customer=1), Any)
    both = await flow.gather(flow.call(appeal), flow.ask(agent, branch.town))
    assert_type(both, tuple[Refusal, Advice])
    assert_type(await flow.gather(*(flow.call(ask_bureau) for _ in range(9))), list[int])
    print((await flow.call(assess, customer=1)).rsik)  # planted
    print((await flow.ask(agent, "Well?")).reason)  # planted
    await flow.sleep("a day")  # planted
    return await flow.call(assess, customer=branch.customer)


@workflow(tools=[lend])
async def lend_again(flow: Flow[Bank]) -> int:
    return (await flow.ask(lend, Branch(1, "Ely"))).risk


loan = Conversation(lend, deps=Bank(1))
assert_type(loan.send_message(Branch(1, "Ely")).unwrap().output, Advice)
assert_type(Conversation(lend_again).send_message("go").unwrap().output, int)
loan.send_message('{"customer": 1, "town": "Ely"}')
Worker(lend, store="bank.db")
loan.send_message(Advice(1))  # planted
loan.submit(Advice(1))  # planted
chat.send_message(Advice(1))  # planted
Conversation(lend, deps=Advice(1))  # planted
workflow(tools=[])(greet)  # planted
