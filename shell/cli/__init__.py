"""The `turnfold` command. A subcommand's module is imported only when that subcommand runs."""

import importlib
from typing import Any

import click

from .common import plain_failures

__all__ = ["main"]

# Name -> (module:attribute, what `turnfold --help` says about it).
_COMMANDS = {
    "run": ("run:run", "Answer one prompt."),
    "chat": ("chat:chat", "Talk with an agent in the terminal."),
    "serve": ("serve:serve", "Serve an agent and its console to your browser."),
    "list": ("logs:list_logs", "List the conversations in a store."),
    "approvals": ("waits:approvals", "List the calls that await approval."),
    "approve": ("waits:approve", "Let a call run."),
    "deny": ("waits:deny", "Refuse a call."),
    "resolve": ("waits:resolve", "Give a deferred call its result."),
    "signal": ("waits:signal", "Give a workflow a signal."),
    "log": ("logs:log", "Print a conversation's events."),
    "show": ("logs:show", "Show a conversation as it was at any event."),
    "replay": ("logs:replay", "Replay a log, and check it."),
    "fork": ("logs:fork", "Start a new conversation from any event of another."),
    "delete": ("logs:delete", "Delete a conversation completely."),
    "redact": ("logs:redact", "Remove text from a stored conversation."),
    "expire": ("logs:expire", "Delete old conversations that have no open work."),
    "inspect": ("logs:inspect", "Step through a conversation in the browser."),
    "eval": ("evals:evaluate", "Score an agent on cases, and compare with a baseline."),
    "backtest": ("evals:backtest", "Ask today's agent at each step of stored conversations."),
    "copy": ("logs:copy", "Copy conversations and memory from one store to another."),
    "check": ("worker:check", "List the open work that new code would break."),
    "worker": ("worker:worker", "Drive the conversations that have work."),
}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module, _, attribute = _COMMANDS[cmd_name][0].partition(":")
        command: click.Command = getattr(importlib.import_module(f".{module}", __name__), attribute)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in _COMMANDS.items()])

    def invoke(self, ctx: click.Context) -> Any:
        with plain_failures():
            return super().invoke(ctx)


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="turnfold", prog_name="turnfold")
def main() -> None:
    """Run the loop between you, a language model and tools, and look into its logs."""
