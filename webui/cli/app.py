"""The `tuneproof` command, assembled from its groups of commands.

A command imports what only it needs inside its function, so that the others start quickly.
"""

import io
import sys
from typing import Annotated

import typer

from webui import __version__
from webui.cli import chat_command, job_commands, model_commands, queue_commands, setup_commands, start_commands

app = typer.Typer(
    help="Fine-tune, merge, chat with and deploy a language model, with every step checked.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
# A group without a name adds its commands at the top level. --help lists them in this order.
app.add_typer(start_commands.commands)
app.add_typer(job_commands.commands)
app.add_typer(chat_command.commands)
app.add_typer(queue_commands.commands)
app.add_typer(model_commands.commands)
app.add_typer(setup_commands.commands)
app.add_typer(setup_commands.key_commands, name="keys")


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"tuneproof {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass


def main() -> None:
    for stream in (sys.stdout, sys.stderr):  # JSON and users' text are UTF-8, whatever the locale says
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    app(prog_name="tuneproof")
