"""The commands that a newcomer runs first: `ui` and `demo`."""

from typing import Annotated

import typer

from webui.cli import terminal
from webui.cli.common import EXIT_FAILED, EXIT_OK, AsJson, exit_on_problem, print_results, words
from webui.data.dataset import SAMPLE
from webui.jobs.admit import claimed_names
from webui.jobs.manager import Manager
from webui.kinds.train.admission import MERGED
from webui.models.catalog import SMALLEST
from webui.system.hosting import apply_space_defaults
from webui.training.config import TrainSpec

commands = typer.Typer()


@commands.command()
def ui(host: str = "127.0.0.1", port: Annotated[int, typer.Option(min=1, max=65535)] = 7860) -> None:
    """Open the web UI."""
    apply_space_defaults()
    from webui.ui.server import serve  # only now: the hub's client reads its folder on import

    with exit_on_problem():
        serve(host, port)


@commands.command()
def demo(as_json: AsJson = False) -> None:
    """Train, merge and deploy a small model on the sample data, show the verdicts, and stop."""
    with exit_on_problem(as_json):
        manager = Manager()
        name = manager.workspace.free_name("demo", claimed_names(manager.active()), ("", MERGED))
        training = manager.submit(TrainSpec(model=SMALLEST, data=str(SAMPLE), name=name, preset="quick", deploy=True))
    try:
        followed = terminal.follow_pipeline(manager, training, words)
        went_well = followed[-1].went_well
    finally:
        for job in reversed(manager.store.pipeline(training)):
            manager.stop(job.id)
    print_results([manager.get(job.id) for job in followed], as_json)
    raise typer.Exit(EXIT_OK if went_well else EXIT_FAILED)
