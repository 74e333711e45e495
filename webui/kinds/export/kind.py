"""The export, as the queue sees it."""

from webui.core.workspace import Workspace
from webui.kinds.export.admission import admit
from webui.kinds.export.result import ExportResult
from webui.kinds.export.spec import SMALLEST, ExportSpec
from webui.kinds.kind import Kind
from webui.kinds.need import Need
from webui.kinds.sizing import engine_need
from webui.serve.registry import installed_gpu_engine


def _need(spec: ExportSpec, workspace: Workspace) -> Need:
    return engine_need(spec, spec.model, workspace, engine=installed_gpu_engine(), as_merged=True)


def _variant(spec: ExportSpec) -> str | None:
    return spec.quant.upper() if spec.quant and spec.quant != SMALLEST else None


KIND = Kind(
    spec=ExportSpec,
    worker="webui.kinds.export.worker:export",
    result=ExportResult,
    admit=admit,
    need=_need,
    variant=_variant,
    makes_model=True,
)
