"""Tuneproof from Python. Each function queues a job in the workspace, as its command does, and returns at once."""

from collections.abc import Mapping
from typing import Any, Literal, Unpack, overload

from tuneproof import options
from tuneproof._inputs import Data, DataFrame, FrameT, Model, as_spec_values, with_predictions
from tuneproof._job import Job, TuneproofError, as_tuneproof_error
from webui import __version__
from webui.core.problems import parse
from webui.jobs.manager import Manager
from webui.jobs.names import find_job
from webui.kinds.deploy.versions import rollback_spec
from webui.kinds.registry import KINDS

__all__ = [
    "Job",
    "TuneproofError",
    "__version__",
    "deploy",
    "evaluate",
    "export",
    "generate",
    "job",
    "merge",
    "options",
    "predict",
    "publish",
    "rollback",
    "train",
    "update",
    "verify",
]


def _submit(kind: str, given: Mapping[str, Any], **required: Any) -> Job:
    with as_tuneproof_error():
        manager = Manager()
        spec = KINDS[kind].spec
        values = as_spec_values(spec, {**given, **required}, manager.workspace)
        return Job(manager, manager.submit(parse(spec, values)).id)


def train(model: Model, data: Data, name: str, **settings: Unpack[options.Train]) -> Job:
    """Fine-tunes a model, and checks the result."""
    return _submit("train", settings, model=model, data=data, name=name)


def generate(teacher: Model, data: Data, name: str, **settings: Unpack[options.Generate]) -> Job:
    """Has a teacher label texts, answer them, or write questions about documents."""
    return _submit("generate", settings, teacher=teacher, data=data, name=name)


def merge(adapter: Model, name: str, **settings: Unpack[options.Merge]) -> Job:
    """Merges an adapter into its base, and checks the result."""
    return _submit("merge", settings, adapter=adapter, name=name)


def export(
    model: Model, format: Literal["gguf", "onnx", "fp8", "int4"], name: str, **settings: Unpack[options.Export]
) -> Job:
    """Converts a model, and checks the result."""
    return _submit("export", settings, model=model, format=format, name=name)


def evaluate(model: Model, **settings: Unpack[options.Eval]) -> Job:
    """Scores a model beside its base."""
    return _submit("eval", settings, model=model)


@overload
def predict(model: Model, data: FrameT, **settings: Unpack[options.Predict]) -> FrameT: ...  # type: ignore[overload-overlap]
@overload
def predict(model: Model, data: Data, **settings: Unpack[options.Predict]) -> Job: ...
def predict(model: Model, data: Data, **settings: Unpack[options.Predict]) -> Any:
    """Runs a model over a table. Given a DataFrame and no `output`, it waits and returns one with the new columns."""
    if not isinstance(data, DataFrame) or settings.get("output"):
        return _submit("predict", settings, model=model, data=data)
    return with_predictions(data, _submit("predict", settings, model=model, data=data, format="jsonl").wait())


def update(name: str, data: Data, **settings: Unpack[options.Update]) -> Job:
    """Trains a deployment's model again with these rows too, and switches to it if it is as good."""
    return _submit("update", settings, name=name, data=data)


def deploy(model: Model, **settings: Unpack[options.Deploy]) -> Job:
    """Serves a model behind an OpenAI-compatible URL, once it has passed its check."""
    return _submit("deploy", settings, model=model)


def verify(target: Model, **settings: Unpack[options.Verify]) -> Job:
    """Checks a model or a server."""
    return _submit("verify", settings, target=target)


def publish(model: Model, repo: str, **settings: Unpack[options.Publish]) -> Job:
    """Uploads a model to the hub."""
    return _submit("publish", settings, model=model, repo=repo)


def rollback(name: str) -> Job:
    """Brings back the version that served an API name before the present one."""
    with as_tuneproof_error():
        manager = Manager()
        return Job(manager, manager.submit(rollback_spec(name, manager.workspace)).id)


def job(id_or_name: str) -> Job:
    """Returns a job that was submitted earlier, from anywhere. A name means the newest job of that name."""
    with as_tuneproof_error():
        manager = Manager()
        return Job(manager, find_job(id_or_name, manager).id)
