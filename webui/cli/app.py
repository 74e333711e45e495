"""The `tuneproof` command. A job command's flags are its spec's fields, so none is spelled here."""

import contextlib
import inspect
import io
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from webui.actions import chats, library
from webui.cli import flags, terminal
from webui.core.fields import Options
from webui.core.i18n import terminal_words
from webui.core.problems import ProblemError, error, parse
from webui.core.spec import UserJob
from webui.core.workspace import Workspace
from webui.data.dataset import SAMPLE
from webui.jobs.admit import claimed_names
from webui.jobs.manager import Manager
from webui.jobs.store import Job
from webui.kinds.chat.spec import ChatSpec
from webui.kinds.registry import KINDS
from webui.kinds.train.admission import MERGED
from webui.kinds.train.spec import PreviewOptions, TrainSpec
from webui.models.catalog import SMALLEST
from webui.models.lineage import disk_bytes, parents
from webui.models.locate import cards
from webui.system.hosting import settle_space
from webui.system.keys import KeyOptions, Keys

app = typer.Typer(
    help="Fine-tune, merge, chat with and deploy a language model, with every step checked.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
words = terminal_words()

AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Detach = Annotated[bool, typer.Option("--detach", help="Return at once; the job runs on.")]
Config = Annotated[Path | None, typer.Option(help="A YAML file of these options. Flags win over it.")]


@contextlib.contextmanager
def _refusals(as_json: bool = False, status: int = 2) -> Iterator[None]:
    try:
        yield
    except ProblemError as refused:
        terminal.say("\n".join(terminal.describe([refused.problem], words)))
        if as_json:
            terminal.print_json(terminal.refusal(refused.problem, words))
        raise typer.Exit(status) from None


def _save(file: Path, content: bytes) -> None:
    try:
        file.write_bytes(content)
    except OSError as cause:
        raise error("no_report.unwritable", path=file, cause=cause.strerror) from cause


def _command(name: str, spec: type[Options], positional: str | None, help_: str | None) -> Callable[..., Any]:
    """Registers a function that takes the spec's fields as `**values`."""

    def register(function: Callable[..., None]) -> None:
        own = [each for each in inspect.signature(function).parameters.values() if each.kind is each.KEYWORD_ONLY]
        fields = [flags.parameter(spec, field, field == positional, words) for field in spec.options()]
        function.__signature__ = inspect.Signature(fields + own)  # type: ignore[attr-defined]
        app.command(name, help=help_)(function)

    return register


def _finish(manager: Manager, job: Job, as_json: bool, detach: bool = False) -> None:
    try:
        ended = [job] if detach else terminal.follow_pipeline(manager, job, words)
    except KeyboardInterrupt:
        terminal.say(words("ui.cli.runs_on", job=job.id))
        raise typer.Exit(130) from None
    _show(ended, as_json)
    raise typer.Exit(0 if detach or ended[-1].went_well else 1)


def _show(ended: list[Job], as_json: bool) -> None:
    """Of a pipeline, the JSON is the last job's, with the training's metrics and the last folder made."""
    for job in ended:
        (terminal.say if as_json else print)(terminal.summary(job, words))
    if as_json:
        metrics = ended[-1].state.metrics or ended[0].state.metrics
        output = next((job.state.output for job in reversed(ended) if job.state.output), None)
        terminal.print_json(ended[-1].public(words) | {"metrics": metrics, "output": output})


def _job_command(spec: type[UserJob]) -> None:
    @_command(spec.model_fields["kind"].default, spec, spec.positional, spec.__doc__)
    def submit(*, config: Config = None, detach: Detach = False, as_json: AsJson = False, **values: Any) -> None:
        with _refusals(as_json):
            manager = Manager()
            job = manager.submit(flags.spec_from(spec, config, values))
        _finish(manager, job, as_json, detach)


@app.command()
def ui(host: str = "127.0.0.1", port: Annotated[int, typer.Option(min=1, max=65535)] = 7860) -> None:
    """Open the web UI."""
    settle_space()
    from webui.ui.server import serve

    with _refusals():
        serve(host, port)


@app.command()
def demo(as_json: AsJson = False) -> None:
    """Train, merge and deploy a small model on the sample data, show the verdicts, and stop."""
    with _refusals(as_json):
        manager = Manager()
        name = manager.workspace.free_name("demo", claimed_names(manager.active()), ("", MERGED))
        first = manager.submit(TrainSpec(model=SMALLEST, data=str(SAMPLE), name=name, deploy=True))
    try:
        ended = terminal.follow_pipeline(manager, first, words)
        went_well = ended[-1].went_well
    finally:
        for job in reversed(manager.store.pipeline(first)):
            manager.stop(job.id)
    _show([manager.get(job.id) for job in ended], as_json)
    raise typer.Exit(0 if went_well else 1)


@_command("data", PreviewOptions, "data", PreviewOptions.__doc__)
def data(
    *,
    dump: Annotated[bool, typer.Option("--dump", help="Print the rows as OpenAI-style JSONL.")] = False,
    rejects: Annotated[Path | None, typer.Option(help="Save the rows that are left out as this new CSV file.")] = None,
    as_json: AsJson = False,
    **values: Any,
) -> None:
    from webui.cli import data_command

    with _refusals(as_json):
        data_command.report(parse(PreviewOptions, values), words, dump=dump, as_json=as_json, rejects=rejects)


@_command("train", TrainSpec, None, TrainSpec.__doc__)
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
    with _refusals(as_json):
        spec, manager = flags.spec_from(TrainSpec, config, values), Manager()
        if estimate:
            from webui.cli import data_command

            return data_command.estimate(spec, words, as_json)
        job = manager.submit(spec)
    for rank, command in enumerate(spec.node_commands()):
        terminal.say(f"{words('ui.job.node', rank=rank)}: {command}")
    return _finish(manager, job, as_json, detach)


def _typed_lines() -> Iterator[str]:
    with contextlib.suppress(EOFError):
        while True:
            if line := input("> " if sys.stdin.isatty() else "").strip():
                yield line


@_command("chat", ChatSpec, "model", "Chat with a model or a deployment.")
def chat(
    *,
    prompt: Annotated[str | None, typer.Option(help="Answer this and exit.")] = None,
    system: Annotated[str | None, typer.Option(help="By default the one that it was trained with.")] = None,
    max_tokens: Annotated[int, typer.Option(min=1, help="The longest reply.")] = 512,
    **values: Any,
) -> None:
    with _refusals():
        spec, manager = parse(ChatSpec, values), Manager()
        before = {job.id for job in manager.active()}
        job = chats.server_for(manager, spec)
    try:
        with _refusals(status=1):
            job = terminal.follow(manager, job, words)
            if system is None:  # only now is the card of a model from the hub here
                system = chats.trained_system_prompt(manager, spec.model)
            messages = [{"role": "system", "content": system}] if system else []
            for line in _typed_lines() if prompt is None else [prompt]:
                messages.append({"role": "user", "content": line})
                reply = ""
                with chats.client_for(job) as client:
                    for piece, _ in client.stream(messages=messages, max_tokens=max_tokens):
                        print(piece, end="", flush=True)
                        reply += piece
                print()
                messages.append({"role": "assistant", "content": reply})
    finally:
        if job.id not in before:
            manager.stop(job.id)


@app.command()
def jobs(as_json: AsJson = False) -> None:
    """List the jobs, newest first."""
    with _refusals(as_json):
        found = Manager().recent()
    if as_json:
        return terminal.print_json([job.public(words) for job in found])
    for job in found:
        verdict = words(f"ui.verdict.{job.state.verdict}") if job.state.verdict else ""
        activity = job.activity(words) if job.active else ""
        print(f"{job.id:<14}{words('ui.status.' + job.status):<13}{verdict:<10}{job.name}  {activity}".rstrip())


@app.command()
def logs(job: str, follow: Annotated[bool, typer.Option("--follow", help="Go on until the job ends.")] = False) -> None:
    """Print a job's log."""
    with _refusals():
        manager = Manager()
        found = manager.get(job)
    with found.log.open("rb") as log:
        while True:
            more = follow and manager.get(job).active
            while piece := log.read(2**20):
                sys.stdout.buffer.write(piece)
            sys.stdout.flush()
            if not more:
                return
            time.sleep(0.3)


@app.command()
def stop(job: str, as_json: AsJson = False) -> None:
    """Stop a job and all its processes."""
    with _refusals(as_json):
        _show([Manager().stop(job)], as_json)


@app.command()
def resume(job: str, detach: Detach = False, as_json: AsJson = False) -> None:
    """Run a stopped, interrupted or failed job again. Training goes on from its last checkpoint."""
    with _refusals(as_json):
        manager = Manager()
        found = manager.resume(job)
    _finish(manager, found, as_json, detach)


@app.command()
def report(job: str, file: Path) -> None:
    """Save a job's check as FILE: JSON if it ends in .json, else one HTML page. An evaluation's rows go to a .csv."""
    from webui.ui import documents

    with _refusals():
        text = documents.report(
            Manager().get(job), words, {".json": "json", ".csv": "csv"}.get(file.suffix.lower(), "html")
        )
        _save(file, text.encode())


@app.command()
def pack(model: str, folder: Path) -> None:
    """Copy a result to a new FOLDER, with a launch command and a compose file that serve it without Tuneproof."""
    from webui.actions.pack import contents, write_folder

    with _refusals():
        write_folder(contents(model, Workspace(), words), folder)


@app.command()
def space(
    repo: Annotated[str, typer.Argument(help="owner/name on the hub.")],
    docker: Annotated[bool, typer.Option("--docker", help="Build the Docker image, which has vLLM.")] = False,
    public: Annotated[bool, typer.Option("--public", help="Anyone can reach its login. By default only you.")] = False,
) -> None:
    """Publish Tuneproof itself as a Hugging Face Space, or update that Space."""
    from webui.actions.space import publish_space

    def show_secret(name: str, value: str) -> None:
        print(words("ui.cli.space_secret", name=name, value=value), flush=True)

    with _refusals():
        published = publish_space(repo, Workspace(), docker=docker, public=public, show_secret=show_secret)
    print(words("ui.cli.space", url=published.url))
    if published.api_url:
        print(words("ui.cli.space_api", url=published.api_url))


@app.command()
def models() -> None:
    """List the workspace's models, newest first, with their size, verdict and origin."""
    with _refusals():
        workspace = Workspace()
        for name, card in cards(workspace).items():
            verdict, size = words(f"ui.verdict.{card.verdict or 'skipped'}"), disk_bytes(workspace.models / name) / 1e6
            print(terminal.printable(f"{name:<32}{size:>10,.0f} MB  {verdict:<10}← {' ← '.join(parents(card))}"))


@app.command()
def delete(
    target: str, force: Annotated[bool, typer.Option("--force", help="Even if models were made from it.")] = False
) -> None:
    """Delete a model, or a job's checkpoints and its copy of the data."""
    with _refusals():
        print(words("ui.runs.freed", size=library.delete(target, Manager(), force) / 1e6))


@app.command()
def doctor(
    bundle: Annotated[
        Path | None, typer.Option(help="Also save a zip for a bug report, with no secrets or data.")
    ] = None,
    self_test: Annotated[
        bool, typer.Option("--self-test", help="Instead, train, merge, deploy and ask a model with random weights.")
    ] = False,
) -> None:
    """Check the driver, torch, the engines, the disk and the hub, and say how to fix each."""
    from webui.actions import doctor
    from webui.cli.selftest import command

    with _refusals():
        if self_test and bundle:
            raise error("invalid_option.together", one="--bundle", other="--self-test")
        if self_test:
            raise typer.Exit(0 if command.self_test(words) else 1)
        findings = doctor.examine((manager := Manager()).workspace)
        print(*doctor.lines(findings, words), sep="\n")
        if bundle:
            _save(bundle, doctor.bundle(manager, findings))
    raise typer.Exit(any(each.tone == "fail" for each in findings))


keys = typer.Typer(help="API keys. While there is none, /v1 is open unless the page has a login.", no_args_is_help=True)
app.add_typer(keys, name="keys")


@keys.command("add")
def add_key(name: str) -> None:
    """Make a key and print it. It can't be shown again."""
    with _refusals():
        print(Keys(Workspace()).add(parse(KeyOptions, {"name": name}).name))


@keys.command("list")
def list_keys() -> None:
    """Print the keys' names."""
    with _refusals():
        print(*Keys(Workspace()).all(), sep="\n")


@keys.command("remove")
def remove_key(name: str) -> None:
    """Revoke a key at once."""
    with _refusals():
        Keys(Workspace()).remove(name)


@app.command("make-room")
def make_room(job: str) -> None:
    """Pause the deployments that block a job, and bring them back when it is done."""
    with _refusals():
        Manager().make_room(job)


def _add_job_commands() -> None:
    """Gives a command to every kind that users submit, unless it has one of its own above."""
    taken = {command.name for command in app.registered_commands}
    for name, kind in KINDS.items():
        if issubclass(kind.spec, UserJob) and name not in taken:
            _job_command(kind.spec)


_add_job_commands()


def main() -> None:
    for stream in (sys.stdout, sys.stderr):  # JSON and users' text are UTF-8, whatever the locale says
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    app(prog_name="tuneproof")
