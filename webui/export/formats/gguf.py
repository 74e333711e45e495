"""One file for llama.cpp, with a Modelfile for Ollama."""

from webui.core.events import Run
from webui.core.problems import ProblemError
from webui.core.verdicts import Report
from webui.export.format import Conversion, Format
from webui.export.gguf_format.support import require_known_to_gguf_writer
from webui.models.locate import Source
from webui.system import programs

SMALLEST = "smallest"
_DEFAULT_QUANT = "q8_0"
_NEXT_FINER = {SMALLEST: "q8_0", "q4_k_m": "q8_0", "q8_0": "f16"}


def _require_installed(quant: str | None) -> None:
    programs.require("llama-server")
    if quant != "f16":
        programs.require("llama-quantize")
    if quant == SMALLEST:
        programs.require("llama-imatrix")


def _install() -> None:
    from webui.system import llama_cpp_install

    try:
        _require_installed(SMALLEST)
    except ProblemError:
        llama_cpp_install.install()


def _write(conversion: Conversion) -> str:
    from webui.export import smallest, to_gguf

    quant = conversion.quant or _DEFAULT_QUANT
    if quant == SMALLEST:
        rows = smallest.rows_for(conversion)
        return smallest.write(conversion.whole_model(None), conversion.folder, conversion.name, rows, conversion.run)
    to_gguf.write(conversion.whole_model(None), conversion.folder, conversion.name, quant, conversion.run)
    return quant


def _check_further(source: Source, report: Report, run: Run) -> None:
    from webui.export.gguf_format.ollama_check import check_in_ollama

    check_in_ollama(source, report, run)


FORMAT = Format(
    name="gguf",
    order=10,
    runtime="llama.cpp and Ollama",
    write=_write,
    require_possible=require_known_to_gguf_writer,
    require_installed=_require_installed,
    install=_install,
    default_quant=_DEFAULT_QUANT,
    finer=lambda quant: {"quant": _NEXT_FINER[quant]} if quant in _NEXT_FINER else None,
    check_further=_check_further,
)
