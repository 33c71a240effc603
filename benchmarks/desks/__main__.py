"""One request: python -m desks MODULE MODE URL [TEXT]. It starts on a line of input."""

import asyncio
import importlib
import signal
import sys


async def main(module, mode, url, text=None):
    handle = importlib.import_module(f"desks.{module}").handle
    print("ready", flush=True)
    sys.stdin.readline()
    task = asyncio.create_task(handle(url, text, guarded=mode == "guarded"))
    # asyncio sets no handler of its own in a background job, which inherits an ignored SIGINT.
    asyncio.get_running_loop().add_signal_handler(signal.SIGINT, task.cancel)
    try:
        await task
    except asyncio.CancelledError:
        print("cancelled")
    except Exception as error:
        print(type(error).__name__)
        raise


asyncio.run(main(*sys.argv[1:]))
