import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch
from openai import OpenAI

from tests import support, tiny
from tests.support import EN, codes, fix_of, in_this_process, run, tiny_training, weights
from webui.core.problems import ProblemError
from webui.kinds.deploy.spec import DeploySpec
from webui.kinds.merge.spec import MergeSpec
from webui.kinds.verify.spec import VerifySpec
from webui.models.folder import CARD

GPTQ = Path(__file__).parents[2] / ".engines/gptq"
KINDS = ["nf4", "gptq", pytest.param("awq", marks=pytest.mark.slow)]
QUESTION = [{"role": "user", "content": "Where is my parcel?"}]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with support.managed(tmp_path_factory.mktemp("quantised") / "workspace") as manager:
        yield manager


@pytest.fixture(scope="module")
def plain(site, base):
    """The weights that each packed base stands for. The bases lie beside the workspace."""
    return {method: tiny.quantize(base, site.workspace.root.parent / method, method) for method in ("gptq", "awq")}


@pytest.fixture
def manager(kind, site, plain, base, monkeypatch):
    """The workspace, with an adapter on this kind of base under the kind's name."""
    if kind != "nf4":
        if not (find_spec("gptqmodel") or GPTQ.exists()):
            support.unavailable("gptqmodel is not installed; .ci/engines installs it for the tests")
        monkeypatch.setenv("PYTHONPATH", str(GPTQ), prepend=os.pathsep)
    if kind in site.workspace.model_names():
        return site
    if kind == "nf4":
        in_this_process(site, tiny_training(base, "nf4", max_steps=40, quantize="nf4"))
    else:
        job = run(site, tiny_training(site.workspace.root.parent / kind, kind, max_steps=40))
        assert job.state.verdict == "pass", job.log_tail(3000)
    return site


@pytest.mark.parametrize("kind", KINDS)
def test_the_base_and_its_adapter_answer_at_once_through_the_api(manager, base, kind):
    """ms-swift 935."""
    model = base if kind == "nf4" else manager.workspace.root.parent / kind
    shutil.copytree(manager.workspace.models / kind, manager.workspace.models / f"{kind}-2")
    job = run(manager, DeploySpec(model=str(model), name="plain", adapters=[kind, f"{kind}-2"]))
    assert job.serving and job.result.also_checked[kind].verdict == "pass", job.log_tail(3000)
    chat = OpenAI(base_url=job.result.url, api_key="unused", max_retries=0).chat.completions
    with ThreadPoolExecutor(6) as pool:
        replies = list(
            pool.map(
                lambda name: chat.create(model=name, messages=QUESTION, max_tokens=12), ["plain", kind, f"{kind}-2"] * 2
            )
        )
    assert [each.choices[0].message.content.startswith("Team: ") for each in replies] == [False, True, True] * 2
    manager.stop(job.id)


@pytest.mark.parametrize("kind", KINDS)
def test_a_merge_goes_into_the_weights_that_training_saw(manager, plain, kind):
    job = run(manager, MergeSpec(adapter=kind, name=f"{kind}-merged"))
    assert job.state.verdict == "pass" and job.state.report.drift < 0.02, job.log_tail(3000)
    folder = manager.workspace.models / job.name
    assert "quantization_config" not in json.loads((folder / "config.json").read_text()) and not [*folder.glob(".*")]
    merged, adapter = weights(folder), weights(manager.workspace.models / kind)
    for name, start in plain.get(kind, {}).items():
        a, b = (adapter[f"base_model.model.{name.removesuffix('weight')}lora_{each}.weight"] for each in "AB")
        torch.testing.assert_close(merged[name], start + 2 * b @ a)


@pytest.mark.parametrize("kind", ["nf4"])
def test_merging_into_the_original_weights_shows_its_cost_and_is_caught_when_nobody_says_so(manager, kind):
    job = run(manager, MergeSpec(adapter="nf4", name="original", original_weights=True, dtype="float32"))
    assert job.state.verdict == "warn" and job.state.report.drift > 0.05
    assert "tuning_lost.other_weights" in [each.key for each in job.state.problems]
    (manager.workspace.models / "original" / CARD).unlink()  # as another tool would leave it
    job = run(manager, VerifySpec(target="original", adapter="nf4"))
    assert (job.state.verdict, codes(job)) == ("fail", ["tuning_lost"])
    assert fix_of(job.state.problems[0]).original_weights is False


def test_what_needs_plain_weights_is_refused_at_once(site, plain):
    with pytest.raises(ProblemError) as refused:
        site.submit(tiny_training(site.workspace.root.parent / "gptq", "a", method="full"))
    assert "quantised already" in refused.value.problem.message(EN)
