"""Short ways to set up a group and look into it."""

from turnfold import Agent, Group
from turnfold.testing import ScriptedModel


def speaker(name, *script, **options):
    return Agent(ScriptedModel(script), name=name, **options)


def group_of(*agents, **options):
    group = Group("tides", **options)
    for agent in agents:
        group.add_agent(agent)
    return group


def lines(entries):
    return [(entry.speaker, entry.text) for entry in entries]


def asked(agent, index=-1):
    (message,) = agent.model.requests[index].messages
    return message.content
