"""A folder for llama.cpp and Ollama."""

from pathlib import Path

from webui.core.events import Run
from webui.export.gguf_format.ollama import modelfile
from webui.export.gguf_format.writer import write_gguf
from webui.models.folder import GGUF, MODELFILE
from webui.models.locate import Source
from webui.models.prompting.system_prompt import system_of
from webui.models.prompting.tokenizer import load_format
from webui.models.stored.gguf_file import read_settings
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
    write_gguf(source, chat, folder / UNQUANTIZED, name, run.events.progress)
    sampling = Launch(source=source, name=name).sampling
    context = read_settings(folder / UNQUANTIZED)["context_length"]
    (folder / MODELFILE).write_text(modelfile(chat, system_of(source), sampling, context), "utf-8")


def quantize(original: Path, result: Path, quant: str, importance_matrix: Path | None = None) -> None:
    flags = ["--imatrix", str(importance_matrix)] if importance_matrix else []
    command = [programs.require("llama-quantize"), *flags, str(original), str(result), quant.upper()]
    programs.Running(command).require_success("llama-quantize")
