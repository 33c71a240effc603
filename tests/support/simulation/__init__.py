"""Deterministic simulation of the real driver: one seed fixes every delay, fault and choice.

cluster.py   the processes, and all that can go wrong between them and the store
agents.py    the model and the tools, which note what really reached them
callers.py   what the application does, and what it was told
verdict.py   the promises, judged from those notes
run.py       one seed, from start to verdict
"""
