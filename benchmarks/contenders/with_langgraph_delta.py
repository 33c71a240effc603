"""LangGraph with incremental checkpoints."""

from functools import partial
from typing import Annotated

from langchain.agents import AgentState
from langchain_core.messages import convert_to_messages
from langgraph.channels import DeltaChannel

from . import with_langgraph


def extend(messages, writes):
    return [*messages, *(each for write in writes for each in convert_to_messages(write))]


class State(AgentState):
    messages: Annotated[list, DeltaChannel(extend)]


prepare = partial(with_langgraph.prepare, state_schema=State)
