"""FP8 and 4-bit weights for vLLM, calibrated with GPTQ on the rows that the model was trained on."""

import json
import random
import tempfile
from pathlib import Path

from webui.core.events import Run
from webui.core.problems import error
from webui.core.workspace import read_json, write_json
from webui.data.layouts import Conversation
from webui.data.tokenised import Tokenised
from webui.kinds.export.spec import ExportSpec
from webui.models.folder import CONFIG, copy_tokenizer, overflows_float16, read_card
from webui.models.lineage import text_rows
from webui.models.locate import Source
from webui.models.sizes import sizes_of
from webui.models.tensors import main_dtype, read_tensors
from webui.models.tokenizer import load_format
from webui.system import programs

_SCHEMES = {"fp8": "FP8_DYNAMIC", "int4": "W4A16"}
_ROWS, _TOKENS = 256, 2048


def calibration_rows(spec: ExportSpec, source: Source, run: Run) -> list[Conversation]:
    if not (rows := text_rows(source.folder, run.workspace, spec.data, read_card(source.folder).system)):
        raise error("invalid_option.calibration", model=spec.model)
    return random.Random(0).sample(rows, min(len(rows), _ROWS))


def write(source: Source, folder: Path, format_: str, rows: list[Conversation]) -> None:
    tokenised = Tokenised(load_format(source), min(_TOKENS, sizes_of(source.weights).context), "")
    ids = [made[-1].ids for row in rows if isinstance(made := tokenised.add(row), list)]
    if not ids:
        raise error("no_trainable_tokens.rows", first=tokenised.rejects[0].problem())
    dtype = main_dtype(read_tensors(source.weights))
    if dtype == "float32":  # the kernels take 16 bits
        dtype = "bfloat16" if overflows_float16(source.weights) else "float16"
    asked = {
        "model": str(source.weights),
        "output": str(folder),
        "scheme": _SCHEMES[format_],
        "dtype": dtype,
        "rows": ids,
        "has_towers": "vision_config" in read_json(source.weights / CONFIG),
    }
    with tempfile.NamedTemporaryFile("w", encoding="utf-8") as request:
        json.dump(asked | {"trust_remote_code": source.trust_remote_code}, request)
        request.flush()
        command = [programs.require("llmcompressor"), "-P", str(Path(__file__).with_name("compress.py")), request.name]
        programs.Running(command).require_success("llm-compressor")
    copy_tokenizer(source.tokenizer, folder)
    # Saving rewrote the config in that environment's manner. Only its two real changes are kept.
    saved, config = read_json(folder / CONFIG), read_json(source.weights / CONFIG)
    if saved.get("model_type") == config.get("model_type"):
        config.pop("torch_dtype", None)
        write_json(folder / CONFIG, config | {"dtype": dtype, "quantization_config": saved["quantization_config"]})
