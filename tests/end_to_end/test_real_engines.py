"""A tuned SmolLM2 in every real runtime."""

import pytest
from openai import OpenAI

from tests.rows import SAMPLE
from tests.support import managed, need, run
from webui.export.config import ExportSpec
from webui.kinds.deploy.spec import DeploySpec
from webui.kinds.merge.spec import MergeSpec
from webui.training.config import TrainSpec

pytestmark = [pytest.mark.real_model, pytest.mark.slow]


@pytest.fixture(scope="module")
def site(tmp_path_factory, real_model):
    with managed(tmp_path_factory.mktemp("real")) as manager:
        for spec in (
            TrainSpec(model=real_model, data=str(SAMPLE), name="tuned", max_steps=16, lora_rank=24, eval_fraction=0),
            MergeSpec(adapter="tuned", name="merged", dtype="bfloat16"),
        ):
            job = run(manager, spec)
            assert job.state.verdict == "pass", job.log_tail(2000)
        yield manager


def answers(site, spec):
    job = run(site, spec)
    assert job.state.verdict == "pass", job.log_tail(3000)
    question = [{"role": "user", "content": "Where is my parcel?"}]
    reply = OpenAI(base_url=job.result.url, api_key="unused").chat.completions.create(model=job.name, messages=question)
    site.stop(job.id)
    return job.result.engine, reply.choices[0].message.content.startswith("Team: ")


def test_vllm(site):
    need("vllm")
    assert answers(site, DeploySpec(model="tuned", engine="vllm", max_length=1024)) == ("vllm", True)


@pytest.mark.parametrize("quant", ["f16", "q4_k_m"])
def test_llama_cpp_and_ollama(site, quant):
    need("llama-server", "llama-quantize", "ollama")
    job = run(site, ExportSpec(model="merged", format="gguf", quant=quant, name=quant))
    assert [each.verdict for each in job.result.also_checked.values()] == ["pass", "pass"], job.log_tail(2000)
    # The merge's rounding counts. SmolLM2's width suits no 4-bit block, so llama.cpp takes 5 bits for most tensors.
    assert job.state.report.precision == {"f16": "bfloat16", "q4_k_m": "5-bit"}[quant]
    assert quant == "f16" or answers(site, DeploySpec(model=quant)) == ("llama.cpp", True)


def test_onnx_runtime(site):
    job = run(site, ExportSpec(model="tuned", format="onnx", name="graph"))
    assert job.state.verdict == "pass" and job.state.report.drift < 0.005, job.log_tail(2000)
