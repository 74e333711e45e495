"""Refuse an export that can't work, from the model's config, before anything is downloaded, merged or converted."""

from webui.admission.inputs import checked_data, checked_model
from webui.core.problems import ProblemError, error, parse
from webui.core.workspace import Workspace
from webui.export.config import ExportSpec
from webui.export.format import formats
from webui.kinds.kind import Admission
from webui.models.locate import Source, find_settings
from webui.models.precision import quantization

QUANTS = ("f16", "q8_0", "q4_k_m")  # the finest first: if one fails its check, a coarser one would too


def require_exportable(spec: ExportSpec, source: Source) -> None:
    is_export = source.format != "safetensors"
    if is_export or (quantization(source.weights) and not source.adapter):
        raise error("missing_file.exported", model=spec.model)
    formats()[spec.format].require_possible(source)


def _refuse_impossible(spec: ExportSpec, workspace: Workspace) -> None:
    """Uses no network. A model that is not here yet is checked by its job, before its weights are downloaded."""
    try:
        source = find_settings(spec.model, workspace, download=False)
    except ProblemError:
        return
    require_exportable(spec, source)


def admit(spec: ExportSpec, admission: Admission) -> list[ExportSpec]:
    format_ = formats()[spec.format]
    if spec.quant and not format_.default_quant:
        raise error("invalid_option.quant", format=spec.format)
    spec = spec.changed(model=checked_model(spec.model, admission.workspace), data=checked_data(spec.data))
    _refuse_impossible(spec, admission.workspace)
    try:
        format_.require_installed(spec.quant)
    except ProblemError as missing:
        if format_.install is None:
            raise
        if not spec.install:
            raise ProblemError(missing.problem.with_action(spec.changed(install=True))) from None
    if spec.quant == "all":
        return [_with_quant_in_name(spec, quant) for quant in QUANTS]
    return [spec.changed(quant=spec.quant or format_.default_quant)]


def _with_quant_in_name(spec: ExportSpec, quant: str) -> ExportSpec:
    """Validates the spec again, since the longer name may be too long."""
    return parse(ExportSpec, spec.model_dump() | {"quant": quant, "name": f"{spec.name}-{quant}"})
