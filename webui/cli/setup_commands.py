"""The commands that set Tuneproof up: check the machine, host the page, and manage the API keys."""

from pathlib import Path
from typing import Annotated

import typer

from webui.cli.common import EXIT_FAILED, EXIT_OK, exit_on_problem, save_file, words
from webui.core.problems import error, parse
from webui.core.workspace import Workspace
from webui.jobs.manager import Manager
from webui.system.keys import KeyOptions, Keys

commands = typer.Typer()
key_commands = typer.Typer(
    help="API keys. While there is none, /v1 is open unless the page has a login.", no_args_is_help=True
)


@commands.command()
def doctor(
    bundle: Annotated[
        Path | None, typer.Option(help="Also save a zip for a bug report, with no secrets or data.")
    ] = None,
    self_test: Annotated[
        bool, typer.Option("--self-test", help="Instead, train, merge, deploy and ask a model with random weights.")
    ] = False,
) -> None:
    """Check the driver, torch, the engines, the disk and the hub, and say how to fix each."""
    from webui.actions.doctor import examine, finding_lines
    from webui.actions.support_bundle import support_bundle
    from webui.cli.selftest import command

    with exit_on_problem():
        if self_test and bundle:
            raise error("invalid_option.together", one="--bundle", other="--self-test")
        if self_test:
            passed = command.self_test(words)
            raise typer.Exit(EXIT_OK if passed else EXIT_FAILED)
        manager = Manager()
        findings = examine(manager.workspace)
        print(*finding_lines(findings, words), sep="\n")
        if bundle:
            save_file(bundle, support_bundle(manager, findings))
    has_failure = any(finding.tone == "fail" for finding in findings)
    raise typer.Exit(EXIT_FAILED if has_failure else EXIT_OK)


@commands.command()
def space(
    repo: Annotated[str, typer.Argument(help="owner/name on the hub.")],
    docker: Annotated[bool, typer.Option("--docker", help="Build the Docker image, which has vLLM.")] = False,
    public: Annotated[bool, typer.Option("--public", help="Anyone can reach its login. By default only you.")] = False,
) -> None:
    """Publish Tuneproof itself as a Hugging Face Space, or update that Space."""
    from webui.actions.space import publish_space

    def show_secret(name: str, value: str) -> None:
        print(words("ui.cli.space_secret", name=name, value=value), flush=True)

    with exit_on_problem():
        published = publish_space(repo, Workspace(), docker=docker, public=public, show_secret=show_secret)
    print(words("ui.cli.space", url=published.url))
    if published.api_url:
        print(words("ui.cli.space_api", url=published.api_url))


@key_commands.command("add")
def add_key(
    name: str,
    train: Annotated[bool, typer.Option("--train", help=KeyOptions.model_fields["train"].description)] = False,
) -> None:
    """Make a key and print it. It can't be shown again."""
    with exit_on_problem():
        keys = Keys(Workspace())
        options = parse(KeyOptions, {"name": name})
        print(keys.add(options.name, may_train=train))


@key_commands.command("list")
def list_keys() -> None:
    """Print the keys' names."""
    with exit_on_problem():
        print(*Keys(Workspace()).all(), sep="\n")


@key_commands.command("remove")
def remove_key(name: str) -> None:
    """Revoke a key at once."""
    with exit_on_problem():
        Keys(Workspace()).remove(name)
