"""Deterministic simulation of the real engine: one seed fixes every delay, fault and choice.

cluster.py    the dice, the faults, and the notes of what really happened
store.py      the log, and all that can go wrong between it and a process
tools.py      the tools and guards, which note what really reached them
agents.py     the models, and the agents of two releases
callers.py    the processes of the application, and what each was told
actions.py    what they do to a conversation
group.py      the same for a group
apps/         two apps on one store, with workflows, scripts, rewinds, redaction and expiry
verdict/      the promises, judged from those notes
run.py        one seed, from start to verdict
planted/      faults to plant in the engine, to show that all this can fail
"""
