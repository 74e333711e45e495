"""The `tuneproof` command, assembled from its groups of commands.

A command imports what only it needs inside its function, so that the others start quickly.
"""

import io
import sys

import typer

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


def main() -> None:
    for stream in (sys.stdout, sys.stderr):  # JSON and users' text are UTF-8, whatever the locale says
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    app(prog_name="tuneproof")
