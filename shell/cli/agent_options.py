"""Moved."""

from .options import AgentOptions as AgentOptions
from .options import agent_options as agent_options
