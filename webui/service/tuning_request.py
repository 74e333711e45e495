"""From OpenAI's request for a fine-tuning job to the spec of a training."""

import secrets
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field

from webui.core.fields import as_name
from webui.core.problems import parse
from webui.serve.protocol.errors import ApiError
from webui.serve.protocol.requests import Body
from webui.training.config import TrainSpec

_OBJECTIVES = {"supervised": "sft", "dpo": "dpo"}
_OPTIONS = {
    "n_epochs": "epochs",
    "batch_size": "batch_size",
    "learning_rate_multiplier": "learning_rate_factor",
    "beta": "beta",
}
_RANDOM_NAME_BYTES = 3

_Count = Annotated[int, Field(ge=1)] | Literal["auto"] | None
_Factor = Annotated[float, Field(gt=0)] | Literal["auto"] | None


class _Strict(Body):
    model_config = ConfigDict(extra="forbid")


class Hyperparameters(_Strict):
    n_epochs: _Count = None
    batch_size: _Count = None
    learning_rate_multiplier: _Factor = None


class DpoHyperparameters(Hyperparameters):
    beta: _Factor = None


class _Supervised(_Strict):
    hyperparameters: Hyperparameters | None = None


class _Dpo(_Strict):
    hyperparameters: DpoHyperparameters | None = None


class Method(_Strict):
    type: Literal["supervised", "dpo", "reinforcement"] = "supervised"
    supervised: _Supervised | None = None
    dpo: _Dpo | None = None
    reinforcement: Any = None


class TuningRequest(_Strict):
    model: str
    training_file: str
    validation_file: str | None = None
    method: Method | None = None
    hyperparameters: Hyperparameters | None = None  # their older place
    suffix: str | None = Field(None, max_length=64)
    seed: int | None = Field(None, ge=0, lt=2**32)
    metadata: dict[Annotated[str, Field(max_length=64)], Annotated[str, Field(max_length=512)]] | None = Field(
        None, max_length=16
    )
    integrations: list[Any] | None = None

    @property
    def method_type(self) -> str:
        return self.method.type if self.method else "supervised"

    def as_spec(self, training_file: Path, validation_file: Path | None) -> TrainSpec:
        """As on OpenAI's service, every row of the training file is trained on."""
        if self.integrations:
            raise ApiError(400, "Tuneproof does not support integrations.", "unsupported_parameter", "integrations")
        stem = as_name(self.suffix or Path(self.model).name)
        values = {
            "model": self.model,
            "data": str(training_file),
            "eval_data": str(validation_file) if validation_file else None,
            "eval_fraction": None if validation_file else 0,
            "name": f"ft-{stem}-{secrets.token_hex(_RANDOM_NAME_BYTES)}",
            "seed": self.seed,
            "deploy": True,
        }
        chosen = {_OPTIONS[name]: value for name, value in self._hyperparameters() if value != "auto"}
        return parse(TrainSpec, values | chosen | {"objective": _OBJECTIVES[self.method_type]})

    def _hyperparameters(self) -> Hyperparameters:
        method = self.method or Method()
        if method.type not in _OBJECTIVES:
            message = f"Tuneproof does not support the method {method.type} here. Use train --objective grpo."
            raise ApiError(400, message, "unsupported_parameter", "method.type")
        for name, settings in method:
            if name not in ("type", method.type) and settings is not None:
                raise ApiError(400, f"method.{name} does not suit a method of the type {method.type}.", param="method")
        settings = method.dpo or method.supervised
        of_method = settings.hyperparameters if settings else None
        if of_method and self.hyperparameters:
            raise ApiError(400, "Give the hyperparameters only once, within the method.", param="hyperparameters")
        return of_method or self.hyperparameters or Hyperparameters()
