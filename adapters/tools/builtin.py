"""Which functions are tools that we wrote. A change to their specs is none of the user's."""

from collections.abc import Callable
from typing import Any
from weakref import WeakSet

builtin_functions: WeakSet[Callable[..., Any]] = WeakSet()
