"""The options of a deployment."""

from pathlib import Path
from typing import TYPE_CHECKING, Literal

from webui.core.fields import Lines, Name, as_name, option
from webui.core.spec import ModelJob, target_option, thorough_option
from webui.data.scorers.registry import scorers
from webui.serve.registry import engines

MIN_GATE_ROWS = 10  # with fewer, hardly any difference is beyond noise
# They say how a version comes to serve, and are no part of it.
_APART_FROM_VERSION = ("adapters", "port", "thorough", "gate", "gate_score", "log_requests", "stop_logging")

if TYPE_CHECKING:
    EngineName = str
    ScoreName = str
else:
    EngineName = Literal[tuple(engines())]
    ScoreName = Literal[tuple(scorers())]


class DeploySpec(ModelJob):
    """Serve a model or an adapter behind an OpenAI-compatible URL, once it has passed its check."""

    positional = "model"
    kind: Literal["deploy"] = "deploy"
    model: str = option(..., "Model", "A merged model, an adapter, a folder or a hub id.", holds="model")
    name: Name | None = option(None, "API name", "The name that clients ask for. By default the model's.", holds="text")
    engine: EngineName | None = option(
        None, "Engine", "By default vLLM on an NVIDIA GPU, llama.cpp for GGUF, and else the built-in one."
    )
    target_accuracy: float | None = target_option("A request that it is not sure enough of gets a refusal.")
    gate: str | None = option(
        None,
        "Gate",
        "A file of questions and answers. The model replaces the live one only if it does not score worse on them.",
        blank="none",
    )
    gate_score: ScoreName | None = option(None, "Gate's score", "By default the one that suits the answers.")
    log_requests: bool = option(
        False, "Log requests", "Keep the chats for up to 30 days, so that you can correct them and train on them."
    )
    stop_logging: bool = option(False, "Stop logging", "By default a name that logs its requests goes on doing so.")
    adapters: Lines = option(
        [], "More adapters", "Other adapters on the same base. Each answers to its own name.", holds="model"
    )
    max_length: int | None = option(None, "Context", "The most tokens in a request. By default what fits.", ge=16)
    max_requests: int | None = option(
        None, "Requests at once", "Replies being written. More get a 429. By default 64, and 512 on vLLM.", ge=1
    )
    image_hosts: Lines = option(
        [], "Image hosts", "Hosts whose image URLs are fetched. By default only data URLs work.", holds="host"
    )
    engine_flags: str | None = option(
        None, "Engine flags", "More flags for vLLM or llama-server. They win over ours.", holds="code", blank="none"
    )
    port: int | None = option(None, "Port", "The gateway's port. By default the one used last.", ge=1, le=65535)
    thorough: bool = thorough_option()
    force: bool = option(False, "Serve even if the check fails", "The failed verdict stays on show.")

    @property
    def job_name(self) -> str:
        return self.name or ""

    def serving_only(self, name: str) -> "DeploySpec":
        """Returns the deployment that serves one of this one's names as it does, and no other."""
        adapters = {as_name(Path(adapter).name): adapter for adapter in self.adapters}
        defaults = {field: DeploySpec.model_fields[field].default for field in _APART_FROM_VERSION}
        return self.changed(**defaults, name=name, model=adapters.get(name, self.model))

    def on_engine(self, engine: str | None) -> "DeploySpec":
        """Returns this deployment for another engine, without the flags that were meant for the present one."""
        return self.changed(engine=engine, engine_flags=None)
