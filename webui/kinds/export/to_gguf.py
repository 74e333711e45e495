"""A folder for llama.cpp and Ollama."""

import sys
from pathlib import Path

from webui.core.events import Run
from webui.core.problems import ProblemError, error, warning
from webui.kinds.export.admission import CONVERTER, require_known_to_gguf_writer
from webui.kinds.export.gguf_writer import write_gguf
from webui.kinds.export.ollama import modelfile
from webui.models.folder import GGUF, MODELFILE
from webui.models.locate import Source
from webui.models.sizes import sizes_of
from webui.models.tokenizer import load_format
from webui.serve.launch import Launch
from webui.system import programs


def _by_converter(converter: str, source: Source, path: Path, run: Run) -> bool:
    """False if it failed on a family that Tuneproof can write itself."""
    checkout = Path(converter).with_name(".venv") / "bin/python"
    python = str(checkout) if checkout.exists() else sys.executable
    running = programs.Running([python, converter, str(source.weights), "--outfile", str(path), "--outtype", "f16"])
    if running.process.wait():
        try:
            require_known_to_gguf_writer(source)
        except ProblemError:
            raise error("export_unsupported.converter", **running.evidence()) from None
        run.events.problem(warning("engine_changed.converter", **running.evidence()))
        return False
    return True


def write(source: Source, folder: Path, name: str, quant: str, run: Run) -> None:
    chat, whole = load_format(source), folder / (GGUF if quant == "f16" else "unquantised.gguf")
    # A converter may run a model's own code without asking.
    has_code = any(source.weights.glob("*.py")) and not source.trust_remote_code
    converter = None if has_code else programs.find(CONVERTER)
    if not (converter and _by_converter(converter, source, whole, run)):
        write_gguf(source, chat, whole, name, run.events.progress)
    if quant != "f16":
        run.events.phase("quantising")
        command = [programs.require("llama-quantize"), str(whole), str(folder / GGUF), quant.upper()]
        programs.Running(command).require_success("llama-quantize")
        whole.unlink()
    sampling = Launch(source=source, name=name).sampling
    (folder / MODELFILE).write_text(modelfile(chat, sampling, sizes_of(source.weights).context), "utf-8")
