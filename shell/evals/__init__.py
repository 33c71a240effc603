"""Evals: is the new prompt or model better or worse?

`evaluate` runs an agent on cases, and checks score each trial. `backtest` asks an agent at each
step of recorded logs, and runs no tool. Both give a `Report`, which can be compared with another.
"""

from .backtesting import abacktest, backtest
from .checks import judge
from .evaluating import aevaluate, evaluate
from .report import Comparison, Report
from .trials import Case, Change, Trial

__all__ = [
    "Case",
    "Change",
    "Comparison",
    "Report",
    "Trial",
    "abacktest",
    "aevaluate",
    "backtest",
    "evaluate",
    "judge",
]
