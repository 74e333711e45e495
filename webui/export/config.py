"""The options of an export."""

from typing import TYPE_CHECKING, Literal

from webui.core.fields import Name, option
from webui.core.spec import ModelJob
from webui.export.format import formats

Quant = Literal["f16", "q8_0", "q4_k_m", "smallest", "all"]
_FORMAT_HELP = " ".join(f"{name} is for {format_.runtime}." for name, format_ in formats().items())

if TYPE_CHECKING:
    FormatName = str
else:
    FormatName = Literal[tuple(formats())]


class ExportSpec(ModelJob):
    """Convert a model for another runtime, then check the result in that runtime."""

    positional = "model"
    kind: Literal["export"] = "export"
    model: str = option(..., "Model", "A merged model, an adapter, a folder or a hub id.", holds="model")
    format: FormatName = option(..., "Format", _FORMAT_HELP)
    name: Name = option(..., "Name", "What to call the result.", holds="text")
    quant: Quant | None = option(
        None,
        "GGUF quantisation",
        "By default q8_0. smallest finds the smallest that scores as well. all makes the first three.",
    )
    data: str | None = option(
        None, "Calibration data", "For fp8, int4 and smallest. By default the rows of its training."
    )
    install: bool = option(False, "Install llama.cpp", "For gguf, if it is missing. It comes from conda-forge.")

    @property
    def job_name(self) -> str:
        return self.name
