"""What a kind of job provides. The queue, the commands and the page know a kind only through this record."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from webui.admission.need import Need
from webui.core.events import Events, Result
from webui.core.spec import JobSpec
from webui.core.workspace import Workspace

SpecT = TypeVar("SpecT", bound=JobSpec)


@dataclass(frozen=True)
class Admission:
    """What a kind may look at when it decides whether to accept a job."""

    workspace: Workspace
    active: Sequence[JobSpec]  # the specs of the queued and running jobs


@dataclass(frozen=True, kw_only=True)
class Kind(Generic[SpecT]):
    """Beside the module that defines a kind, these are optional: `lead.html` and `panel.html`, which the page shows
    before and after the verdict, and `locales/en.yaml` and `locales/zh.yaml`, which hold its words.
    """

    spec: type[SpecT]
    # "module:function", called with the spec and a `Run`. Only the worker's process imports it, so it may use torch.
    # A kind that `admit` always turns into jobs of other kinds has none.
    worker: str | None
    # How many engines the worker is going to start. Their processes start with it, and import while it works.
    early_engines: Callable[[SpecT], int] = lambda spec: 0
    result: type[Result] = Result

    # Raises a ProblemError for input that can't work. Returns the jobs to queue, in order, with absolute paths.
    admit: Callable[[SpecT, Admission], Sequence[JobSpec]] = lambda spec, admission: [spec]
    # Settles what may have changed while the job waited for the one before it. Returns the spec to run.
    settle: Callable[[SpecT, Admission, Events], SpecT] = lambda spec, admission, events: spec
    # The device memory that the queue reserves for the job. None lets it start at once, without a device.
    need: Callable[[SpecT, Workspace], Need | None] = lambda spec, workspace: None
    # Another job that the queue keeps running beside this one.
    companion: Callable[[SpecT], JobSpec | None] = lambda spec: None
    # Lets a worker that is being stopped keep its work. It is given the job's folder, and a test that the worker lives.
    wind_down: Callable[[SpecT, Path, Callable[[], bool]], None] = lambda spec, folder, is_alive: None
    # Ends what the job has started outside this machine. It is given the job's folder, however the job has ended.
    clean_up: Callable[[Path], None] = lambda folder: None
    # What tells the job from others of its kind that were queued with it, if its name does not.
    variant: Callable[[SpecT], str | None] = lambda spec: None

    makes_model: bool = False  # it writes a model into the workspace, under the job's name
    tunes_model: bool = False  # it records the reference that later jobs are checked against
    is_on_demand: bool = False  # equal requests share one job, which is not brought back after a reboot
    is_companion: bool = False  # it ends when no job has it as a companion, and stopping it stops those that do
    runs_independently: bool = False  # in a series of jobs of this kind, one that fails does not cancel the next
    folder: Path = Path(__file__).parent  # with its templates. The registry sets it.

    @property
    def name(self) -> str:
        return self.spec.model_fields["kind"].default
