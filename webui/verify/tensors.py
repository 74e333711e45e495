"""Compare a merged model's tensors with base plus update. This sees what is too small to show in behaviour."""

from collections import Counter
from dataclasses import dataclass

import torch

from webui.merge.apply import Merger, read_tensor
from webui.merge.plan import NeedsPeft, Plan, make_plan
from webui.models.folder import CONFIG, PROCESSOR_FILES, has_processor
from webui.models.locate import Source
from webui.models.tensors import FLOATS, layer_name, read_tensors
from webui.problems import Problem, problem, warning
from webui.workspace import read_json

_BUFFERS = (".attn.bias", ".attn.masked_bias", ".inv_freq")  # old checkpoints store these; loaders recompute them


@dataclass
class Comparison:
    problem: Problem | None
    tensors: int
    precision: str  # the coarsest that the values show signs of


def _precision(values: torch.Tensor) -> torch.dtype:
    """A model that was merged in bfloat16 and saved in float32 has still been through bfloat16."""
    sample = values.flatten()[:4096]
    return next(
        each for each in (torch.bfloat16, torch.float16, torch.float32) if sample.to(each).float().equal(sample)
    )


def _matches(written: torch.Tensor, start: torch.Tensor, expected: torch.Tensor) -> bool:
    """Within what rounding the sum, and the update before it, can explain."""
    dtype = _precision(written)
    rounded = expected.to(dtype).float()
    if written.equal(start.to(dtype).float()) and (rounded != written).float().mean() > 0.1:
        return False  # an update may be as small as the rounding, but it would have moved these
    slack = 2 * torch.finfo(dtype).eps * (expected - start).norm() + 1e-6 * expected.norm()
    return bool((written - expected).norm() <= 2 * (rounded - expected).norm() + slack)


def compare(candidate: Source, adapter: Source) -> Comparison | None:
    """None where the adapter is not of a kind whose result can be worked out from its tensors."""
    try:
        plan = make_plan(adapter)
    except NeedsPeft:
        return None
    merger, found = Merger(plan, adapter.folder), read_tensors(candidate.weights)
    if any(info.dtype not in FLOATS for info in found.values() if len(info.shape) == 2 and info.dtype != "BOOL"):
        return None  # quantised
    by_layer = {layer_name(name): name for name in found}
    faults: dict[str, list[str]] = {kind: [] for kind in ("dropped", "unmerged", "scaled", "base", "values")}
    scales, precisions = [], Counter[torch.dtype]()
    for name, operation in plan.operations.items():
        there = name if name in found else by_layer.get(layer_name(name))
        if name.endswith(_BUFFERS) or (there is None and name != operation.source and not operation.changes):
            continue
        if there is None or found[there].shape != operation.shape:
            faults["dropped" if there is None and not operation.changes else "values"].append(name)
            continue
        written = read_tensor(found[there].file, there).float()
        start, expected = merger.start(operation).float(), merger.merged(operation).float()
        if not written.isfinite().all():
            faults["values"].append(name)
            continue
        precisions[_precision(written)] += operation.changes
        if _matches(written, start, expected):
            continue
        update = expected - start
        scale = float(((written - start) * update).sum() / update.square().sum()) if operation.a else 0.0
        if not operation.changes:
            faults["base"].append(name)
        elif operation.a and _matches(written, start, start):
            faults["unmerged"].append(name)
        elif operation.a and _matches(written, start, start + scale * update):
            faults["scaled"].append(name)
            scales.append(scale)
        else:
            faults["values"].append(name)
    precision = str(precisions.most_common(1)[0][0]).removeprefix("torch.") if +precisions else "float32"
    cause = _explain(faults, scales, plan, adapter.base) or _settings(candidate, adapter, plan)
    return Comparison(cause, len(plan.operations), precision)


def _explain(faults: dict[str, list[str]], scales: list[float], plan: Plan, base: str) -> Problem | None:
    updated = sum(bool(operation.a) for operation in plan.operations.values())
    kinds = {kind for kind, names in faults.items() if names} - {"dropped"}
    wrong = [name for kind in sorted(kinds) for name in faults[kind]]
    if kinds == {"unmerged"}:
        if len(wrong) == updated:
            return problem("tuning_lost.base_weights", count=updated)
        return problem("weights_mismatch.unmerged", count=len(wrong), total=updated, example=wrong[0])
    if kinds == {"scaled"} and max(scales) - min(scales) < 0.1 * abs(scales[0]):
        return problem("tuning_changed.lora_scale", count=len(wrong), scale=sum(scales) / len(scales))
    if (
        len(faults["base"]) > max(1, (len(plan.operations) - updated) / 2)
        or len(wrong) > updated > len(faults["base"]) > 0
    ):
        return problem("wrong_base.tensors", count=len(wrong), trained=base)
    if wrong:
        return problem("weights_mismatch.values", count=len(wrong), example=wrong[0])
    if dropped := faults["dropped"]:  # had transformers needed them, the model would not have started
        return warning("weights_mismatch.dropped", count=len(dropped), example=dropped[0])
    return None


def _settings(candidate: Source, adapter: Source, plan: Plan) -> Problem | None:
    if "tie_word_embeddings" in plan.config_changes and read_json(candidate.weights / CONFIG).get(
        "tie_word_embeddings"
    ):
        return problem("weights_mismatch.tied")
    if has_processor(adapter.weights) and not has_processor(candidate.weights):
        return problem("missing_file.model", folder=candidate.folder, file=PROCESSOR_FILES[0])
    return None
