"""Take sound models through every precision and engine, and count the false alarms: `python -m benchmarks.healthy`.

Each size of SmolLM2 is tuned on the sample data. Every variant is then deployed, so that it gets the whole check.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

from benchmarks.measuring import print_headings, print_row
from tests.rows import SAMPLE
from tests.support import SYSTEM, managed, run
from webui.core.problems import parse
from webui.core.spec import JobSpec
from webui.export.config import ExportSpec
from webui.jobs.job import Job
from webui.jobs.manager import Manager
from webui.kinds.deploy.spec import DeploySpec
from webui.kinds.merge.spec import MergeSpec
from webui.training.config import TrainSpec

STEPS = 12
ADAPTER = "adapter"
QUANTS = ("f16", "q8_0", "q4_k_m")
# For each size, the form of the model and the engine that serves it.
_ON_LLAMA_CPP = [(quant, "llama.cpp") for quant in QUANTS]
VARIANTS = {
    "135M": [
        *[(form, "builtin") for form in (ADAPTER, "float32", "float16", "bfloat16")],
        *_ON_LLAMA_CPP,
        (ADAPTER, "vllm"),
    ],
    "360M": [*[(form, "builtin") for form in (ADAPTER, "float16", "bfloat16")], *_ON_LLAMA_CPP, ("bfloat16", "vllm")],
    "1.7B": [(ADAPTER, "builtin"), ("float16", "builtin"), *_ON_LLAMA_CPP[1:], ("float16", "vllm")],
}


def spec_to_make(form: str) -> JobSpec:
    if form in QUANTS:
        return parse(ExportSpec, {"model": "float16", "name": form, "format": "gguf", "quant": form})
    return parse(MergeSpec, {"adapter": ADAPTER, "name": form, "dtype": form})


def deploy(manager: Manager, form: str, engine: str) -> Job:
    if not (manager.workspace.models / form).exists():
        run(manager, spec_to_make(form))
    job = run(manager, DeploySpec(model=form, engine=engine, max_length=2048))
    if job.active:
        manager.stop(job.id)
    return job


def print_variant(size: str, form: str, engine: str, job: Job) -> None:
    report = job.state.report
    if report is None or report.evidence is None:
        print_row(size, form, engine, job.status, *[problem.key for problem in job.state.problems])
        return
    evidence = report.evidence
    print_row(
        *(size, form, engine, " ".join([report.verdict, *(problem.key for problem in report.problems)])),
        f"{report.tuning_kept:.1%}",
        f"{report.drift:.2g} of {report.drift_allowed:.2g}",
        f"{evidence.kl_divergence.value:.1g}",
        f"{evidence.agreement.value:.0%}",
        f"{evidence.tokens} of {evidence.recorded_tokens}",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", choices=list(VARIANTS), default=list(VARIANTS))
    parser.add_argument("--forms", nargs="+", help="only these, such as bfloat16")
    arguments = parser.parse_args()
    verdicts = []
    print_headings("Size", "Form", "Engine", "Verdict", "Kept", "Drift", "KL", "Agreement", "Tokens")
    for size in arguments.sizes:
        with tempfile.TemporaryDirectory() as scratch, managed(Path(scratch)) as manager:
            model = f"HuggingFaceTB/SmolLM2-{size}-Instruct"
            training = TrainSpec(model=model, data=str(SAMPLE), name=ADAPTER, system=SYSTEM, max_steps=STEPS)
            # The largest is trained in bfloat16, as on a GPU. That is also faster, on a CPU that has it.
            with patch.dict(os.environ, {"TUNEPROOF_TEST_BFLOAT16": "1"} if size == "1.7B" else {}):
                assert run(manager, training).went_well
            for form, engine in VARIANTS[size]:
                if arguments.forms and form not in arguments.forms:
                    continue
                job = deploy(manager, form, engine)
                print_variant(size, form, engine, job)
                verdicts.append(job.state.verdict)
    print(f"\n{verdicts.count('pass')} of {len(verdicts)} pass.")
    if set(verdicts) != {"pass"}:
        sys.exit(1)


if __name__ == "__main__":
    main()
