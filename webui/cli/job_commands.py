"""The commands that submit a job, and `data`, which previews a training. Their flags are their spec's fields."""

from pathlib import Path
from typing import Annotated, Any

import typer

from webui.actions.config_file import TrainingConfig, read_training_config
from webui.cli import flags, terminal
from webui.cli.common import AsJson, Config, Detach, exit_on_problem, follow_and_exit, words
from webui.core.problems import parse
from webui.core.spec import UserJob
from webui.jobs.manager import Manager
from webui.kinds.chat.spec import ChatSpec
from webui.kinds.deploy.versions import rollback_spec
from webui.kinds.registry import KINDS
from webui.training.config import PreviewOptions, TrainSpec

_WITH_OWN_COMMAND = (TrainSpec, ChatSpec)

commands = typer.Typer()


@commands.command(help=PreviewOptions.__doc__)
@flags.from_fields(PreviewOptions, words, positional="data")
def data(
    *,
    dump: Annotated[bool, typer.Option("--dump", help="Print the rows as OpenAI-style JSONL.")] = False,
    rejects: Annotated[Path | None, typer.Option(help="Save the rows that are left out as this new CSV file.")] = None,
    as_json: AsJson = False,
    **values: Any,
) -> None:
    from webui.cli import data_report

    with exit_on_problem(as_json):
        options = parse(PreviewOptions, values)
        data_report.print_report(options, words, dump=dump, as_json=as_json, rejects=rejects)


@commands.command(help=TrainSpec.__doc__)
@flags.from_fields(TrainSpec, words)
def train(
    *,
    estimate: Annotated[
        bool, typer.Option("--estimate", help="Only say how it would fit. No weights are downloaded.")
    ] = False,
    config: Config = None,
    detach: Detach = False,
    as_json: AsJson = False,
    **values: Any,
) -> None:
    with exit_on_problem(as_json):
        from_file = read_training_config(config, takes_data=not values["data"]) if config else TrainingConfig({})
        if from_file.account:
            terminal.say(from_file.account.message(words))
        spec = flags.with_flags(TrainSpec, from_file.values, values)
        manager = Manager()
        if estimate:
            from webui.cli import data_report

            data_report.print_estimate(spec, words, as_json)
            return
        _name_hosts(spec)
        job = manager.submit(spec)
    for line in terminal.node_lines(spec, words):
        terminal.say(line)
    follow_and_exit(manager, job, as_json, detach)


def _name_hosts(spec: UserJob) -> None:
    for host in spec.hosts:
        terminal.say(words("ui.form.sent_to", host=host))


def _add_submit_command(name: str, spec: type[UserJob]) -> None:
    @commands.command(name, help=spec.__doc__)
    @flags.from_fields(spec, words, positional=spec.positional)
    def submit(*, config: Config = None, detach: Detach = False, as_json: AsJson = False, **values: Any) -> None:
        with exit_on_problem(as_json):
            request = flags.spec_from(spec, config, values)
            _name_hosts(request)
            manager = Manager()
            job = manager.submit(request)
        follow_and_exit(manager, job, as_json, detach)


def rollback(
    name: Annotated[str, typer.Argument(help="The API name.")], detach: Detach = False, as_json: AsJson = False
) -> None:
    """Bring back the version that served a name before the present one."""
    with exit_on_problem(as_json):
        manager = Manager()
        job = manager.submit(rollback_spec(name, manager.workspace))
    follow_and_exit(manager, job, as_json, detach)


def _add_commands_of_kinds() -> None:
    """Gives a command to every kind that users submit, unless it has a hand-written one."""
    for name, kind in KINDS.items():
        if issubclass(kind.spec, UserJob) and kind.spec not in _WITH_OWN_COMMAND:
            _add_submit_command(name, kind.spec)


_add_commands_of_kinds()
commands.command()(rollback)
