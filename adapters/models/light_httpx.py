"""httpx, imported without its command line, which would load click, rich and pygments."""

import sys
from types import ModuleType
from typing import TYPE_CHECKING

__all__ = ["httpx"]


def _import_httpx() -> ModuleType:
    def main() -> None:
        from httpx._main import main

        main()

    stand_in = ModuleType("httpx._main")
    vars(stand_in)["main"] = main
    if "httpx" not in sys.modules:
        sys.modules[stand_in.__name__] = stand_in
    try:
        import httpx
    finally:
        if sys.modules.get(stand_in.__name__) is stand_in:
            del sys.modules[stand_in.__name__]
    return httpx


if TYPE_CHECKING:
    import httpx
else:
    httpx = _import_httpx()
