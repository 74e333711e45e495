"""Train, merge and deploy a model on generated rows, and then ask the endpoint what it was taught."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from webui.cli import terminal
from webui.cli.selftest.outcome import PartOutcome, job_evidence, job_outcome
from webui.cli.selftest.rows import task_rows, write_rows
from webui.cli.selftest.shapes import RandomModel
from webui.core.i18n import Translator
from webui.jobs.job import Job
from webui.jobs.manager import Manager
from webui.kinds.deploy.result import DeployResult
from webui.serve.client import Client
from webui.system.keys import Keys
from webui.training.config import TrainSpec

_TRAINING_ROWS = 256
_STEPS = 100  # the 0.6B shape has learned the task after about 40
_QUESTIONS = 8
_REPLY_TOKENS = 16


def task_training(manager: Manager, model: RandomModel, models_folder: Path, **options: Any) -> TrainSpec:
    """Writes the task's rows into the workspace, and returns the spec that trains the model on them."""
    data = write_rows(manager.workspace.datasets / "task.jsonl", task_rows(_TRAINING_ROWS, seed=0))
    return TrainSpec(
        model=str(models_folder / model.name),
        data=str(data),
        name="tuned",
        max_steps=_STEPS,
        learning_rate=model.learning_rate,
        **options,
    )


def main_job(manager: Manager, training: TrainSpec, words: Translator) -> Iterator[PartOutcome]:
    """Yields the outcome of each step, up to the first that does not pass."""
    key = Keys(manager.workspace).add("self-test")
    first = manager.submit(training.changed(deploy=True))
    for queued in manager.store.pipeline(first):
        job = terminal.follow(manager, queued, words)
        outcome = job_outcome(words(f"selftest.step.{job.kind}"), job, words)
        yield outcome
        if outcome.status != "pass":
            return
    yield ask(job, key, words)


def ask(deployment: Job, key: str, words: Translator) -> PartOutcome:
    """Asks new questions through the gateway, as a user's program would. Every answer must be the taught one."""
    endpoint = DeployResult.of(deployment.state)
    assert endpoint.url
    wrong = []
    with Client(url=endpoint.url, model=endpoint.model, key=key) as client:
        for question, answer in task_rows(_QUESTIONS, seed=1):
            completion = client.complete(messages=[question], max_tokens=_REPLY_TOKENS, temperature=0)
            reply = completion["choices"][0]["message"]["content"]
            if reply != answer["content"]:
                wrong.append(words("selftest.wrong", asked=question["content"], got=reply, wanted=answer["content"]))
    text = words("selftest.asked", right=_QUESTIONS - len(wrong), total=_QUESTIONS, engine=endpoint.engine)
    return PartOutcome.judged(not wrong, text, "\n".join([*wrong, job_evidence(deployment, words)]))
