"""`tuneproof chat`: a conversation in the terminal."""

import contextlib
import sys
from collections.abc import Iterable, Iterator
from typing import Annotated, Any

import typer

from webui.actions import chats
from webui.cli import flags, terminal
from webui.cli.common import EXIT_FAILED, exit_on_problem, words
from webui.core.problems import parse
from webui.jobs.job import Job
from webui.jobs.manager import Manager
from webui.kinds.chat.spec import ChatSpec

commands = typer.Typer()


def _typed_lines() -> Iterator[str]:
    with contextlib.suppress(EOFError):
        while True:
            line = input("> " if sys.stdin.isatty() else "").strip()
            if line:
                yield line


def _converse(server: Job, system: str | None, questions: Iterable[str], max_tokens: int) -> None:
    """Asks each question in one conversation, and prints the replies as they are streamed."""
    messages = [{"role": "system", "content": system}] if system else []
    for question in questions:
        messages.append({"role": "user", "content": question})
        reply = ""
        with chats.client_for(server) as client:
            for piece in client.pieces(messages=messages, max_tokens=max_tokens):
                print(piece.text, end="", flush=True)
                reply += piece.text
        print()
        messages.append({"role": "assistant", "content": reply})


@commands.command()
@flags.from_fields(ChatSpec, words, positional="model")
def chat(
    *,
    prompt: Annotated[str | None, typer.Option(help="Answer this and exit.")] = None,
    system: Annotated[str | None, typer.Option(help="By default the one that it was trained with.")] = None,
    max_tokens: Annotated[int, typer.Option(min=1, help="The longest reply.")] = 512,
    **values: Any,
) -> None:
    """Chat with a model or a deployment."""
    with exit_on_problem():
        spec = parse(ChatSpec, values)
        manager = Manager()
        active_before = {job.id for job in manager.active()}
        server = chats.server_for(manager, spec)
    try:
        with exit_on_problem(status=EXIT_FAILED):
            server = terminal.follow(manager, server, words)
            questions = _typed_lines() if prompt is None else [prompt]
            _converse(server, system, questions, max_tokens)
    finally:
        if server.id not in active_before:
            manager.stop(server.id)
