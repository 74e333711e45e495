"""FP8 and 4-bit weights for vLLM, calibrated with GPTQ on the rows that the model was trained on."""

import json
import tempfile
from pathlib import Path
from typing import Any

from webui.core.workspace import read_json, write_json
from webui.data.conversation import Conversation
from webui.export.calibration import tokenize
from webui.models.folder import CONFIG, copy_tokenizer, overflows_float16
from webui.models.locate import Source
from webui.models.stored.tensors import main_dtype, read_tensors
from webui.system import programs

_SCRIPT = Path(__file__).with_name("compress.py")


def write(source: Source, folder: Path, scheme: str, rows: list[Conversation]) -> None:
    token_ids = tokenize(source, rows)
    dtype = _16_bit_dtype(source)
    request = {
        "model": str(source.weights),
        "output": str(folder),
        "scheme": scheme,
        "dtype": dtype,
        "rows": token_ids,
        "has_towers": "vision_config" in read_json(source.weights / CONFIG),
        "trust_remote_code": source.trust_remote_code,
    }
    _run_compressor(request)
    copy_tokenizer(source.tokenizer, folder)
    _restore_config(source, folder, dtype)


def _16_bit_dtype(source: Source) -> str:
    """Returns the dtype of the weights that stay unquantized. The quantized kernels can't work with float32."""
    dtype = main_dtype(read_tensors(source.weights))
    if dtype != "float32":
        return dtype
    return "bfloat16" if overflows_float16(source.weights) else "float16"


def _run_compressor(request: dict[str, Any]) -> None:
    with tempfile.NamedTemporaryFile("w", encoding="utf-8") as request_file:
        json.dump(request, request_file)
        request_file.flush()
        python = programs.require("llmcompressor")  # the interpreter of its own environment
        programs.Running([python, "-P", str(_SCRIPT), request_file.name]).require_success("llm-compressor")


def _restore_config(source: Source, folder: Path, dtype: str) -> None:
    """Puts the source's config back, with its two real changes. The other environment's transformers rewrote it."""
    saved = read_json(folder / CONFIG)
    config = read_json(source.weights / CONFIG)
    if saved.get("model_type") != config.get("model_type"):
        return
    config.pop("torch_dtype", None)
    config["dtype"] = dtype
    config["quantization_config"] = saved["quantization_config"]
    write_json(folder / CONFIG, config)
