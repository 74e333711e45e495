"""A folder for llama.cpp and Ollama."""

import sys
from pathlib import Path

from webui.core.events import Run
from webui.core.problems import ProblemError, error, warning
from webui.export.gguf_format.ollama import modelfile
from webui.export.gguf_format.support import CONVERTER, require_known_to_gguf_writer
from webui.export.gguf_format.writer import write_gguf
from webui.models.folder import GGUF, MODELFILE
from webui.models.locate import Source
from webui.models.prompting.system_prompt import system_of
from webui.models.prompting.tokenizer import load_format
from webui.models.size.sizes import sizes_of
from webui.serve.launch import Launch
from webui.system import programs

UNQUANTIZED = "unquantised.gguf"


def write(source: Source, folder: Path, name: str, quant: str, run: Run) -> None:
    write_unquantized(source, folder, name, run)
    if quant == "f16":
        (folder / UNQUANTIZED).rename(folder / GGUF)
        return
    run.events.phase("quantising")
    quantize(folder / UNQUANTIZED, folder / GGUF, quant)
    (folder / UNQUANTIZED).unlink()


def write_unquantized(source: Source, folder: Path, name: str, run: Run) -> None:
    """Writes the 16-bit file that the others are made from, and the Modelfile, which suits them all."""
    chat = load_format(source)
    if not _try_llama_cpps_converter(source, folder / UNQUANTIZED, run):
        write_gguf(source, chat, folder / UNQUANTIZED, name, run.events.progress)
    sampling = Launch(source=source, name=name).sampling
    context = sizes_of(source.weights).context
    (folder / MODELFILE).write_text(modelfile(chat, system_of(source), sampling, context), "utf-8")


def quantize(original: Path, result: Path, quant: str, importance_matrix: Path | None = None) -> None:
    flags = ["--imatrix", str(importance_matrix)] if importance_matrix else []
    command = [programs.require("llama-quantize"), *flags, str(original), str(result), quant.upper()]
    programs.Running(command).require_success("llama-quantize")


def _try_llama_cpps_converter(source: Source, path: Path, run: Run) -> bool:
    """Returns whether it wrote the file. Its failure is an error only if Tuneproof can't write this family itself."""
    has_untrusted_code = any(source.weights.glob("*.py")) and not source.trust_remote_code
    if has_untrusted_code:  # the converter may run it without asking
        return False
    converter = programs.find(CONVERTER)
    if not converter:
        return False

    checkouts_python = Path(converter).with_name(".venv") / "bin/python"
    python = str(checkouts_python) if checkouts_python.exists() else sys.executable
    running = programs.Running([python, converter, str(source.weights), "--outfile", str(path), "--outtype", "f16"])
    if running.process.wait() == 0:
        return True

    try:
        require_known_to_gguf_writer(source)
    except ProblemError:
        raise error("export_unsupported.converter", **running.evidence()) from None
    run.events.problem(warning("engine_changed.converter", **running.evidence()))
    return False
