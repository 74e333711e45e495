"""The export, as the queue sees it."""

from webui.admission.need import Need
from webui.admission.sizing import engine_need
from webui.core.workspace import Workspace
from webui.export.config import ExportSpec
from webui.export.formats.gguf import SMALLEST
from webui.export.result import ExportResult
from webui.kinds.export.admission import admit
from webui.kinds.kind import Kind
from webui.serve.registry import installed_gpu_engine


def _need(spec: ExportSpec, workspace: Workspace) -> Need:
    return engine_need(spec, spec.model, workspace, engine=installed_gpu_engine(), as_merged=True)


def _variant(spec: ExportSpec) -> str | None:
    return spec.quant.upper() if spec.quant and spec.quant != SMALLEST else None


KIND = Kind(
    spec=ExportSpec,
    worker="webui.kinds.export.worker:export",
    early_engines=lambda spec: 1,
    result=ExportResult,
    admit=admit,
    need=_need,
    variant=_variant,
    makes_model=True,
)
