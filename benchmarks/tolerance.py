"""How far rounding alone moves a trained model, beside the drift that the check allows and a few real faults.

    python benchmarks/tolerance.py ADAPTER

ADAPTER is a result of training, by workspace name or folder.
"""

import argparse
from collections.abc import Callable
from typing import Any

import torch

from webui.core.verdicts import Check
from webui.core.workspace import Workspace
from webui.forward.logprobs import gather_logprobs, reply_logprobs
from webui.models.load import load_model
from webui.models.locate import find
from webui.verify.checks import judge_drift, judge_kept
from webui.verify.measure import allowed_drift, measure
from webui.verify.reference import read_reference


def scaled(factor: float, where: str) -> Callable[[Any], None]:
    def change(model: Any) -> None:
        for name, parameter in model.named_parameters():
            if "lora_B" in name and where in name:
                parameter.data *= factor

    return change


# Name, fault, the type that the merged weights are rounded to, and the type that they compute in.
VARIANTS = [
    ("merged in float32", None, "float32", "float32"),
    ("merged in float16", None, "float16", "float32"),
    ("... and run in float16", None, "float16", "float16"),
    ("merged in bfloat16", None, "bfloat16", "float32"),
    ("... and run in bfloat16", None, "bfloat16", "bfloat16"),
    *(
        (f"{name}, {dtype}", fault, dtype, "float32")
        for name, fault in (("half the scale", scaled(0.5, "")), ("one layer not merged", scaled(0, "layers.1.")))
        for dtype in ("float32", "bfloat16")
    ),
]


def main(adapter: str) -> None:
    source = find(adapter, Workspace(), trust_remote_code=False)
    reference = read_reference(source.folder)
    assert reference, "the adapter carries no reference"
    print("| Variant | Kept | Drift | Allowed | Verdict |\n| --- | --- | --- | --- | --- |")
    for name, fault, stored, computed in VARIANTS:
        model = load_model(source, "float32")
        if fault:
            fault(model)
        model = model.merge_and_unload()
        for parameter in model.parameters():
            parameter.data = parameter.data.to(getattr(torch, stored)).to(getattr(torch, computed))
        scores = [
            gather_logprobs(reply_logprobs(model, probe.prompt_ids, probe.reply_ids), probe.top_ids).tolist()
            for probe in reference.probes
        ]
        found, allowed = measure(reference, scores), allowed_drift(reference, stored)
        statuses = {
            Check.of(each).status for each in (judge_kept(found, reference.noise), judge_drift(found, allowed, stored))
        }
        verdict = next(each for each in ("fail", "warn", "pass") if each in statuses)
        print(f"| {name} | {found.kept:.1%} | {found.drift:.2g} | {allowed:.2g} | {verdict} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("adapter")
    main(parser.parse_args().adapter)
