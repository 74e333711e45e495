"""What an export format provides. A new one is a file in `formats/` that defines `FORMAT`.

The page imports those files for their names, so they import torch and their own libraries only when they write.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from webui.core.events import Run
from webui.core.plugins import discover
from webui.core.verdicts import Report
from webui.models.locate import Source


@dataclass(frozen=True)
class Conversion:
    """One export that is being written."""

    model: str  # as the user named it
    original: Source  # which may be an adapter
    name: str
    quant: str | None
    data: str | None
    folder: Path
    run: Run
    # Merges an adapter, in the given dtype or the default one. Call it once, after whatever can be refused sooner.
    whole_model: Callable[[str | None], Source]


@dataclass(frozen=True, kw_only=True)
class Format:
    name: str  # the value of --format
    order: int = 100  # its place among the choices
    runtime: str  # for the option's help
    # Fills the folder. Returns the quantization that it wrote, if it has several.
    write: Callable[[Conversion], str | None]

    # These raise a ProblemError. The first gets a model without its weights, and the second the value of --quant.
    require_possible: Callable[[Source], None] = lambda source: None
    require_installed: Callable[[str | None], None] = lambda quant: None
    install: Callable[[], None] | None = None  # installs what it needs, if that is missing
    default_quant: str | None = None  # None for a format that takes no --quant
    is_for_gpu_engine: bool = False  # so it is checked there, on a machine with a GPU
    # The options to change, given --quant, if the quantization lost the tuning.
    finer: Callable[[str | None], dict[str, str] | None] = lambda quant: None
    # Checks an export that has not failed in another runtime too, and adds any failure to the report.
    check_further: Callable[[Source, Report, Run], None] = lambda source, report, run: None


@cache
def formats() -> dict[str, Format]:
    return discover("webui.export.formats", "FORMAT")
