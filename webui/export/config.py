"""The options of an export."""

from typing import Literal

from webui.core.fields import Name, option
from webui.core.spec import ModelJob

Quant = Literal["f16", "q8_0", "q4_k_m", "smallest", "all"]
DEFAULT_QUANT = "q8_0"
SMALLEST = "smallest"
COMPRESSED_FORMATS = ("fp8", "int4")  # those that llm-compressor makes


class ExportSpec(ModelJob):
    """Convert a model for another runtime, then check the result in that runtime."""

    positional = "model"
    kind: Literal["export"] = "export"
    model: str = option(..., "Model", "A merged model, an adapter, a folder or a hub id.", holds="model")
    format: Literal["gguf", "onnx", "fp8", "int4"] = option(
        ..., "Format", "gguf is for llama.cpp and Ollama, onnx for ONNX Runtime, and fp8 and int4 for vLLM."
    )
    name: Name = option(..., "Name", "What to call the result.", holds="text")
    quant: Quant | None = option(
        None,
        "GGUF quantisation",
        "By default q8_0. smallest finds the smallest that scores as well. all makes the first three.",
    )
    data: str | None = option(
        None, "Calibration data", "For fp8, int4 and smallest. By default the rows of its training."
    )

    @property
    def job_name(self) -> str:
        return self.name
