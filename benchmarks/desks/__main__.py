"""One request: python -m desks MODULE URL [TEXT]. It starts on a line of input; SIGINT cancels."""

import asyncio
import importlib
import sys

module, url, text = [*sys.argv[1:], None][:3]
handle = importlib.import_module(f"desks.{module}").handle
print("ready", flush=True)
input()
asyncio.run(handle(url, text))
