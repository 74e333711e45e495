"""How far rounding alone moves a trained model, beside the drift that the check allows and a few real faults.

    python benchmarks/tolerance.py ADAPTER

ADAPTER is a result of training, by workspace name or folder.
"""

import argparse
from dataclasses import dataclass
from typing import Any

import torch

from webui.core.verdicts import Check
from webui.core.workspace import Workspace
from webui.forward.logprobs import gather_logprobs, reply_logprobs
from webui.models.load import load_model
from webui.models.locate import Source, find
from webui.verify.allowance import allowed_drift
from webui.verify.judge import judge_drift, judge_kept
from webui.verify.measure import Scores, compare, measure
from webui.verify.reference import Reference, read_reference


@dataclass(frozen=True)
class Fault:
    """A wrong merge, in which the adapter's update is multiplied by a factor."""

    factor: float
    layers: str = ""  # only those whose names contain this

    def inject(self, model: Any) -> None:
        for name, parameter in model.named_parameters():
            if "lora_B" in name and self.layers in name:
                parameter.data *= self.factor


@dataclass(frozen=True)
class Variant:
    name: str
    stored: str  # the dtype that the merged weights are rounded to
    computed: str = "float32"  # the dtype that the model then runs in
    fault: Fault | None = None


HALF_THE_SCALE = Fault(factor=0.5)
ONE_LAYER_NOT_MERGED = Fault(factor=0, layers="layers.1.")
VARIANTS = [
    Variant("merged in float32", stored="float32"),
    Variant("merged in float16", stored="float16"),
    Variant("... and run in float16", stored="float16", computed="float16"),
    Variant("merged in bfloat16", stored="bfloat16"),
    Variant("... and run in bfloat16", stored="bfloat16", computed="bfloat16"),
    Variant("half the scale, float32", stored="float32", fault=HALF_THE_SCALE),
    Variant("half the scale, bfloat16", stored="bfloat16", fault=HALF_THE_SCALE),
    Variant("one layer not merged, float32", stored="float32", fault=ONE_LAYER_NOT_MERGED),
    Variant("one layer not merged, bfloat16", stored="bfloat16", fault=ONE_LAYER_NOT_MERGED),
]


def merged_model(source: Source, variant: Variant) -> Any:
    model = load_model(source, "float32")
    if variant.fault:
        variant.fault.inject(model)
    model = model.merge_and_unload()
    for parameter in model.parameters():
        rounded = parameter.data.to(getattr(torch, variant.stored))
        parameter.data = rounded.to(getattr(torch, variant.computed))
    return model


def score_probes(model: Any, reference: Reference) -> Scores:
    """Returns the model's log-probabilities of the tokens that the reference recorded."""
    scores = []
    for probe in reference.probes:
        logprobs = reply_logprobs(model, probe.prompt_ids, probe.reply_ids)
        scores.append(gather_logprobs(logprobs, probe.top_ids).tolist())
    return scores


def print_variant(source: Source, reference: Reference, variant: Variant) -> None:
    scores = score_probes(merged_model(source, variant), reference)
    measures = measure(compare(reference.probes, scores))
    allowed = allowed_drift(reference, variant.stored)
    problems = [judge_kept(measures, reference.noise), judge_drift(measures, allowed, variant.stored)]
    statuses = {Check.of(problem).status for problem in problems}
    worst = next(status for status in ("fail", "warn", "pass") if status in statuses)
    print(f"| {variant.name} | {measures.kept:.1%} | {measures.drift:.2g} | {allowed:.2g} | {worst} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("adapter")
    source = find(parser.parse_args().adapter, Workspace(), trust_remote_code=False)
    reference = read_reference(source.folder)
    assert reference, "the adapter carries no reference"
    print("| Variant | Kept | Drift | Allowed | Verdict |")
    print("| --- | --- | --- | --- | --- |")
    for variant in VARIANTS:
        print_variant(source, reference, variant)


if __name__ == "__main__":
    main()
