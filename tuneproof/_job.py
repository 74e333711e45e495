"""A job as a Python program sees it, with the later steps of its pipeline."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

from tqdm.auto import tqdm

from webui.cli import terminal
from webui.core.i18n import terminal_words
from webui.core.problems import Problem, ProblemError
from webui.jobs import job as queued
from webui.jobs.manager import Manager

_POLL_SECONDS = 0.2


class TuneproofError(Exception):
    """The input was refused, or the job did not go well. `code` is that of the first problem."""

    def __init__(self, message: str, code: str | None, job: "Job | None" = None) -> None:
        super().__init__(message)
        self.code = code
        self.job = job


def _described(problems: list[Problem]) -> str:
    return "\n".join(terminal.describe(problems, terminal_words()))


@contextmanager
def as_tuneproof_error() -> Iterator[None]:
    try:
        yield
    except ProblemError as refused:
        raise TuneproofError(_described([refused.problem]), refused.problem.code) from None


class Job:
    """The properties are the keys of a command's `--json`, and say how the job stands now."""

    def __init__(self, manager: Manager, job_id: str) -> None:
        self._manager = manager
        self.id = job_id

    def _steps_so_far(self) -> list[queued.Job]:
        """Returns this job and those after it, as far as the pipeline has come."""
        job = self._manager.get(self.id)
        pipeline = self._manager.store.pipeline(job)
        steps = [job]
        for step in pipeline[pipeline.index(job) + 1 :]:
            if steps[-1].active or not step.goes_on_after(steps[-1]):
                break
            steps.append(step)
        return steps

    def _public(self) -> dict[str, Any]:
        return queued.public_of_pipeline(self._steps_so_far(), terminal_words())

    @property
    def status(self) -> str:
        return self._public()["status"]

    @property
    def verdict(self) -> str | None:
        return self._public()["verdict"]

    @property
    def metrics(self) -> dict[str, float | None]:
        return self._public()["metrics"]

    @property
    def output(self) -> Path | None:
        output = self._public()["output"]
        return Path(output) if output else None

    @property
    def url(self) -> str | None:
        return self._public()["url"]

    @property
    def model(self) -> str | None:
        return self._public()["model"]

    @property
    def problems(self) -> list[dict[str, str]]:
        """Those of every step."""
        return [problem.public(terminal_words()) for step in self._steps_so_far() for problem in step.problems]

    def wait(self, timeout: float | None = None, progress: bool = True) -> Self:
        """Returns once the job has ended well or is serving, and raises a TuneproofError if it has not gone well.

        After `timeout` seconds it raises a TimeoutError. That leaves the job running, and so does an interrupt.
        """
        began = time.monotonic()
        with tqdm(disable=not progress, leave=False, bar_format="{l_bar}{bar}{postfix}") as bar:
            while (step := self._steps_so_far()[-1]).active and not step.serving:
                if timeout is not None and time.monotonic() - began > timeout:
                    raise TimeoutError(f"{step.id} is still {step.status}.")
                if progress:
                    _show(step, bar)
                time.sleep(_POLL_SECONDS)
        if not step.went_well:
            code = next((problem.code for problem in step.problems), None)
            raise TuneproofError(terminal.summary(step, terminal_words()), code, self)
        return self

    def stop(self) -> None:
        """Stops the step that is under way, and so those after it. It returns once its processes are gone."""
        self._manager.stop(self._steps_so_far()[-1].id)

    def resume(self) -> Self:
        with as_tuneproof_error():
            self._manager.resume(self._steps_so_far()[-1].id)
        return self

    def __repr__(self) -> str:
        return "\n".join(terminal.summary(step, terminal_words()) for step in self._steps_so_far())


def _show(step: queued.Job, bar: tqdm) -> None:
    words = terminal_words()
    state = step.state
    description = f"[{step.id}] {step.activity(words)}"
    postfix = " ".join(filter(None, [step.progress(words), step.result.progress(state, words)]))
    if (description, postfix) != (bar.desc, bar.postfix):
        bar.total = state.total or 1
        bar.n = state.done
        bar.set_description_str(description, refresh=False)
        bar.set_postfix_str(postfix)
