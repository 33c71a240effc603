"""Two apps on one store, whose agents are programs or write them.

store.py      the disk, and its notes of each log
agents.py     a workflow, an agent that writes scripts, and the releases of each
actions.py    what customers, operators and the other app do, and how it is all wound up
verdict.py    the promises, judged from what the tools, the model and the store saw
"""
