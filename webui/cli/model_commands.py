"""The commands for the models in the workspace."""

from pathlib import Path
from typing import Annotated

import typer

from webui.actions import library, storage
from webui.cli import terminal
from webui.cli.common import exit_on_problem, words
from webui.core.workspace import Workspace
from webui.jobs.manager import Manager
from webui.models.locate import cards
from webui.models.provenance.lineage import disk_bytes, parents

commands = typer.Typer()


@commands.command()
def models() -> None:
    """List the workspace's models, newest first, with their size, verdict and origin."""
    with exit_on_problem():
        workspace = Workspace()
        for name, card in cards(workspace).items():
            verdict = words(f"ui.verdict.{card.verdict or 'skipped'}")
            megabytes = disk_bytes(workspace.models / name) / 1e6
            origin = " ← ".join(parents(card))
            print(terminal.printable(f"{name:<32}{megabytes:>10,.0f} MB  {verdict:<10}← {origin}"))


@commands.command()
def pack(model: str, folder: Path) -> None:
    """Copy a result to a new FOLDER, with a launch command and a compose file that serve it without Tuneproof."""
    from webui.actions.pack import contents, write_folder

    with exit_on_problem():
        write_folder(contents(model, Workspace(), words), folder)


@commands.command()
def delete(
    target: str, force: Annotated[bool, typer.Option("--force", help="Even if models were made from it.")] = False
) -> None:
    """Delete a model, or a job's checkpoints and its copy of the data."""
    with exit_on_problem():
        freed_bytes = library.delete(target, Manager(), force)
        print(words("ui.storage.freed", size=freed_bytes / 1e6))


@commands.command()
def prune(yes: Annotated[bool, typer.Option("--yes", help="Delete without asking.")] = False) -> None:
    """List downloaded bases, checkpoints and caches with their sizes, and delete those that nothing needs."""
    with exit_on_problem():
        manager = Manager()
        items = storage.items(manager)
        for item in items:
            print(terminal.printable(f"{item.bytes / 1e6:>10,.1f} MB  {item.title(words)}: {item.status(words)}"))
        spare = [item for item in items if item.is_spare]
        if not spare:
            print(words("ui.storage.nothing"))
            return
        if not yes:
            typer.confirm(words("ui.storage.ask", size=sum(item.bytes for item in spare) / 1e6), abort=True)
        print(words("ui.storage.freed", size=storage.prune([item.key for item in spare], manager) / 1e6))
