"""`turnfold serve`: an agent and its console, for one person's browser."""

import asyncio
import contextlib
import ipaddress
import logging
import signal
import socket
from collections.abc import Iterator
from functools import partial
from typing import Any

import click
from click.core import ParameterSource

from turnfold.adapters.stores.opening import open_store

from ..agent import Agent
from ..conversation import AsyncConversation
from ..host import Names, Opener
from .common import data_file, describe, note
from .options import AgentOptions, agent_options
from .worker import load_agent

_USER = "console"


@click.command()
@agent_options
@click.option(
    "--agent",
    metavar="MODULE:NAME",
    help="In place of the options above: an Agent, or a function of id= and store= that gives an "
    "AsyncConversation.",
)
@click.option(
    "--store",
    metavar="DB",
    help="A SQLite file or a postgresql:// URL. [default: serve.db in your data folder]",
)
@click.option(
    "--host",
    metavar="ADDRESS",
    default="127.0.0.1",
    show_default=True,
    help="The address to listen on.",
)
@click.option(
    "--port",
    metavar="N",
    type=click.IntRange(0, 65_535),
    default=8642,
    show_default=True,
    help="0 takes any free port.",
)
@click.option("--allow-remote", is_flag=True, help="Allow a --host that other machines can reach.")
@click.option(
    "--allow-host", metavar="NAME", multiple=True, help="Answer to this host name as well."
)
def serve(
    agent: str | None,
    store: str | None,
    host: str,
    port: int,
    allow_remote: bool,
    allow_host: tuple[str, ...],
    **chosen: Any,
) -> None:
    """Serve an agent, with a console for your browser. Open the address that this prints."""
    if not (allow_remote or _is_loopback(host)):
        raise click.UsageError(
            f"--host {host!r} is not a loopback address. Add --allow-remote to let other machines "
            "reach the agent and its tools, over unencrypted HTTP"
        )
    try:
        import uvicorn

        from ..web import Caller, create_app
        from ..web.console.gate import Gate, key_in
    except ImportError as error:
        cause = error.__cause__ or error
        raise click.ClickException(f"serve needs `pip install 'turnfold[web]'`: {cause}") from error

    # Never the store of `chat`: its conversations would be driven with this agent's tools.
    place = data_file("serve.db") if store is None else store
    with (
        _opener(agent, chosen) as (opener, names),
        _listen(host, port) as listener,
        contextlib.closing(open_store(place)) as opened,
    ):
        caller = Caller(_USER, approves="all")
        app = create_app(
            opener, names=names, store=opened, authenticate=lambda _: caller, console=True
        )
        gate = Gate(
            app=app,
            key=key_in(data_file("serve.key")),
            port=listener.getsockname()[1],
            names={name.lower() for name in ("localhost", host, *allow_host)},
        )
        # An access log would hold the token.
        config = uvicorn.Config(gate, lifespan="off", ws="none", log_config=None, access_log=False)
        logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")

        async def run() -> None:
            async with app.lifespan():  # first, so that a bad store gives an error and no address
                note("Open this address. Whoever has it can use the agent and its tools.")
                click.echo(f"http://{_name_for(listener)}:{gate.port}/?token={gate.token}")
                # uvicorn raises again the signal that stopped it, which would cut turns short.
                _on_stop_signal(signal.SIG_IGN)
                await uvicorn.Server(config).serve([listener])
                _on_stop_signal(signal.SIG_DFL)
                note("Stopping, once running turns have finished. Ctrl-C again stops at once.")

        asyncio.run(run())


def _on_stop_signal(action: signal.Handlers) -> None:
    for each in (signal.SIGINT, signal.SIGTERM):
        signal.signal(each, action)


@contextlib.contextmanager
def _opener(
    reference: str | None, chosen: dict[str, Any]
) -> Iterator[tuple[Agent | Opener, Names | None]]:
    """The agent or its function, and the names that a function gives."""
    if reference is None:
        options = AgentOptions(**chosen)
        with options.agent() as agent:
            yield partial(AsyncConversation, agent, compaction=options.compaction()), [agent]
        return
    given = chosen.pop("name")
    for name in chosen:
        if click.get_current_context().get_parameter_source(name) is not ParameterSource.DEFAULT:
            option = f"--{name.replace('_', '-')}"
            raise click.UsageError(f"--agent gives the whole agent, so leave out {option}")
    if isinstance(loaded := load_agent(reference), Agent) and given:
        raise click.UsageError("that Agent has its own name, so leave out --name")
    yield loaded, [given] if given else None


def _is_loopback(host: str) -> bool:
    """No other name is looked up, since it may lead elsewhere by the time that we listen."""
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server(
            ("127.0.0.1" if host == "localhost" else host, port), family=family
        )
    except (OSError, TypeError) as error:  # the second, for a name that cannot be encoded
        advice = "choose another --port or --host"
        raise click.ClickException(f"cannot listen: {describe(error)}; {advice}") from error


def _name_for(listener: socket.socket) -> str:
    address = ipaddress.ip_address(listener.getsockname()[0])
    if address.is_unspecified:
        return "localhost"
    return f"[{address}]" if address.version == 6 else str(address)
