"""The merge, as the queue sees it."""

from pathlib import Path

from webui.admission.inputs import checked_adapter, checked_base, checked_model, require_distinct
from webui.admission.need import Need
from webui.admission.sizing import engine_need
from webui.core.problems import error
from webui.core.workspace import Workspace
from webui.kinds.kind import Admission, Kind
from webui.kinds.merge.result import MergeResult
from webui.kinds.merge.spec import MergeSpec
from webui.models.folder import require_mergeable
from webui.models.locate import settings_folder
from webui.models.stored.tensors import is_pickled


def _as_option(adapter: str, weight: float) -> str:
    """Returns ADAPTER#0.5, with neither an exponent nor trailing zeros."""
    digits = f"{weight:f}".rstrip("0").rstrip(".")
    return f"{adapter}#{digits}"


def _admit(spec: MergeSpec, admission: Admission) -> list[MergeSpec]:
    workspace = admission.workspace
    parts = [(checked_adapter(adapter, workspace), weight) for adapter, weight in spec.parts]
    for adapter, _ in parts:
        require_mergeable(settings_folder(adapter, workspace))
        if not spec.base:
            checked_model(adapter, workspace)
    if not spec.read_pickle and is_pickled(settings_folder(parts[0][0], workspace)):
        raise error("missing_file.pickled_adapter", adapter=spec.adapter, action=spec.changed(read_pickle=True))
    require_distinct([Path(adapter).name for adapter, _ in parts])
    first_adapter, _ = parts[0]
    others = [_as_option(adapter, weight) for adapter, weight in parts[1:]]
    return [spec.changed(adapter=first_adapter, combine=others, base=checked_base(spec.base, workspace))]


def _need(spec: MergeSpec, workspace: Workspace) -> Need:
    """The merge itself needs no device. The check of its result does."""
    return engine_need(spec, spec.base or spec.adapter, workspace, as_merged=True)


KIND = Kind(
    spec=MergeSpec,
    worker="webui.kinds.merge.worker:merge",
    early_engines=lambda spec: 1,
    result=MergeResult,
    admit=_admit,
    need=_need,
    makes_model=True,
)
