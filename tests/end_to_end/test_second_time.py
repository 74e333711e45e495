"""Names that are used again, models that change, and workspaces that move."""

import json
import shutil

import pytest

from tests import support, tiny
from tests.rows import SAMPLE
from tests.support import EN, codes, copy_models, edit_json, run, settle, tiny_training, tuneproof, wait_for
from webui.actions import chats, library, pack
from webui.core.problems import ProblemError, parse
from webui.core.workspace import Workspace
from webui.export.config import ExportSpec
from webui.jobs.manager import Manager
from webui.kinds.chat.spec import ChatSpec
from webui.kinds.deploy.spec import DeploySpec
from webui.kinds.evaluate.spec import EvalSpec
from webui.kinds.merge.spec import MergeSpec
from webui.kinds.verify.spec import VerifySpec
from webui.models.folder import CARD, REFERENCE, TEMPLATE
from webui.models.locate import cards
from webui.system.hosting import Hosting
from webui.ui.views.panels import Panels

QUESTION = [{"role": "system", "content": support.SYSTEM}, {"role": "user", "content": "Where is my parcel?"}]


@pytest.fixture(scope="module")
def original(tmp_path_factory, base):
    """A workspace, not to be changed: the base `root`, its adapter `tuned`, and their merge `merged`."""
    with support.managed(tmp_path_factory.mktemp("original")) as manager:
        shutil.copytree(base, manager.workspace.models / "root")
        data = manager.workspace.keep_dataset(SAMPLE)
        training = tiny_training("root", "tuned", data=str(data), system=support.SYSTEM)
        for spec in (training, MergeSpec(adapter="tuned", name="merged")):
            assert run(manager, spec).state.verdict == "pass"
        yield manager.workspace.root


@pytest.fixture
def moved(original, tmp_path):
    """That workspace in another place. Its first place is empty meanwhile."""
    shutil.copytree(original, tmp_path / "moved")
    hidden = original.rename(tmp_path / "hidden")
    with support.managed(tmp_path / "moved") as manager:
        yield manager
    hidden.rename(original)


def as_first_release_wrote_them(manager):
    for file in manager.workspace.models.glob(f"*/{CARD}"):
        card = json.loads(file.read_text())
        del card["parent_weights"], card["checked"]
        file.write_text(json.dumps(card))


def replace_root(manager):
    library.delete("root", manager, force=True)
    tiny.make_model(manager.workspace.models / "root", rope_theta=100.0, seed=1)


def card_of(manager, job_id):
    return Panels(manager, EN, Hosting(), may_act=True).render("jobs", job_id, set(), "")


def reply(manager, model):
    server = settle(manager, chats.server_for(manager, ChatSpec(model=model)))
    with chats.client_for(server) as client:
        return client.with_free_replies().complete(messages=QUESTION, max_tokens=12)["choices"][0]["message"]["content"]


@pytest.mark.parametrize("has_early_cards", [False, True])
def test_after_a_move_an_adapter_finds_its_base_and_a_job_its_model_and_data(moved, has_early_cards):
    if has_early_cards:
        as_first_release_wrote_them(moved)
    assert reply(moved, "tuned").startswith("Team: ")
    assert sorted(library.dependents("root", moved)) == ["merged", "tuned"]
    assert cards(moved.workspace)["tuned"].verdict == "pass"
    training = moved.get("train-1")
    assert training.state.output == str(moved.workspace.models / "tuned")
    assert training.spec.data.startswith(str(moved.workspace.datasets))
    assert training.verdict == "pass"


@pytest.mark.parametrize("has_early_cards", [False, True])
def test_an_adapter_is_refused_on_another_model_under_its_bases_name(moved, has_early_cards):
    if has_early_cards:
        as_first_release_wrote_them(moved)
        for card in moved.workspace.models.glob(f"*/{CARD}"):  # such a model holds its own reference
            shutil.copy(support.reference_file(card.parent), card.parent / REFERENCE)
    replace_root(moved)
    for spec in (
        DeploySpec(model="tuned"),
        DeploySpec(model="root", adapters=["tuned"]),
        EvalSpec(model="tuned"),
        ChatSpec(model="tuned"),
        MergeSpec(adapter="tuned", name="again"),
        ExportSpec(model="tuned", format="onnx", name="again"),
        tiny_training("tuned", "again"),
    ):
        with pytest.raises(ProblemError, match=r"weights of .*root have changed"):
            moved.submit(spec)
    with pytest.raises(ProblemError, match="have changed"):
        pack.contents("tuned", moved.workspace, EN)
    assert library.dependents("root", moved) == []
    assert library.lineage("root", moved).children == []


def test_a_merged_model_is_not_compared_with_the_successor_of_its_base(moved):
    replace_root(moved)
    assert cards(moved.workspace)["tuned"].verdict is None
    evaluation = run(moved, EvalSpec(model="merged", limit=2))
    assert evaluation.status == "succeeded"
    assert not [name for name in evaluation.state.metrics if name.startswith("base_")]
    assert "have changed" in evaluation.state.problems[0].message(EN)
    assert run(moved, VerifySpec(target="merged")).state.verdict == "pass"


def test_a_base_is_found_under_another_name(moved):
    models = moved.workspace.models
    (models / "root").rename(models / "restored")
    tiny.make_model(models / "root", seed=1)
    assert run(moved, VerifySpec(target="tuned")).state.verdict == "pass"
    assert "tuned" in library.dependents("restored", moved)


def test_a_packed_adapter_loads_where_its_workspace_never_was(moved, tmp_path):
    assert tuneproof(moved, "pack", "tuned", tmp_path / "pack").returncode == 0
    shutil.rmtree(moved.workspace.models)
    folder = (tmp_path / "pack").rename(tmp_path / "elsewhere")
    with support.managed(tmp_path / "empty") as other:
        answer = tuneproof(other, "chat", folder / "model", "--prompt", QUESTION[1]["content"])
        assert answer.stdout.startswith("Team: "), answer.stderr  # so it has its system prompt too
        for name in ("model", "base"):
            shutil.copytree(folder / name, other.workspace.models / f"their-{name}")
        assert run(other, MergeSpec(adapter="their-model", name="whole")).state.verdict == "pass"


def test_a_changed_model_loses_its_tick_and_its_copy_in_memory(moved):
    good_reply = reply(moved, "merged")
    assert 'data-action="deploy"' in card_of(moved, "merge-2")
    template = moved.workspace.models / "merged" / TEMPLATE
    template.write_text(template.read_text() + "Team:")
    assert moved.get("merge-2").public(EN)["verdict"] is None
    assert cards(moved.workspace)["merged"].verdict is None
    assert reply(moved, "merged") != good_reply

    check = run(moved, VerifySpec(target="merged"))
    assert codes(check) == ["prompt_mismatch"]
    failed_card = card_of(moved, check.id)
    assert "tp-kept" not in failed_card
    assert [name for name, result in check.state.report.checks.items() if result.status == "pass"] == ["files"]

    merge_card = card_of(moved, "merge-2").partition("<article")[2].partition("tp-folds")[0]
    assert "failed its latest check" in merge_card and 'data-action="recheck"' in merge_card
    assert "tp-pass" not in merge_card and 'data-action="deploy"' not in merge_card
    assert moved.get("merge-2").public(EN)["verdict"] == "fail"


def test_a_job_says_nothing_of_the_next_model_of_its_name(moved):
    reply(moved, "merged")
    library.delete("merged", moved)  # which unloads it
    assert moved.active() == []
    assert moved.get("merge-2").outdated.key == "outdated.deleted"
    assert run(moved, MergeSpec(adapter="tuned", name="merged", weight=0.9)).went_well
    assert moved.get("merge-2").outdated.key == "outdated.replaced"
    assert "download/merged.zip" not in card_of(moved, "merge-2")


def stopped_training(manager, model, name, **settings):
    job = manager.submit(tiny_training(model, name, max_steps=150, save_steps=10, **settings))
    wait_for(lambda: library.checkpoint_steps(job))
    return manager.stop(job.id)


def test_a_stopped_run_whose_name_was_taken_resumes_under_the_next_with_its_pipeline(manager, base, trained):
    stopped = stopped_training(manager, base, "tuned", deploy=True)
    assert "tuned" in manager.unfinished_names()
    copy_models(trained, manager, "tuned")
    edit_json(manager.workspace.models / "tuned" / CARD, job="train-99")
    wait_for(lambda: not manager.active())
    resumed = tuneproof(manager, "resume", "tuned", "--json")
    assert resumed.returncode == 0, resumed.stderr
    assert "is called tuned-2" in resumed.stderr
    assert cards(manager.workspace)["tuned-2"].job == stopped.id
    assert cards(manager.workspace)["tuned-merged"].adapter == "tuned-2"

    assert "Verdict: pass" in tuneproof(manager, "logs", "tuned-merged").stdout
    assert json.loads(tuneproof(manager, "stop", "tuned", "--json").stdout)["kind"] == "deploy"
    wait_for(lambda: not manager.active())


def test_a_training_does_not_resume_on_other_weights(moved):
    stopped = stopped_training(moved, "root", "next")
    replace_root(moved)
    assert settle(moved, moved.resume(stopped.id)).state.problems[0].key == "wrong_base.resumed"


def test_a_name_that_unrelated_jobs_share_is_not_guessed_at(manager, base):
    deployment = run(manager, DeploySpec(model=str(base), name="same", force=True))
    training = manager.submit(tiny_training(base, "same", max_steps=100_000))
    refused = tuneproof(manager, "stop", "same")
    assert refused.returncode == 2
    assert f"{deployment.id}, {training.id}" in refused.stderr
    assert manager.get(deployment.id).serving


def test_choices_are_taken_in_any_letter_case():
    spec = parse(ExportSpec, {"model": "m", "name": "Q8_0", "format": "GGUF", "quant": "Q8_0", "devices": "CUDA:0"})
    assert (spec.name, spec.format, spec.quant, spec.devices) == ("Q8_0", "gguf", "q8_0", "cuda:0")
    assert parse(DeploySpec, {"model": "m", "engine": "vLLM"}).engine == "vllm"


def test_a_copied_workspace_keeps_to_its_own_models(original, tmp_path):
    copy = Manager(Workspace(shutil.copytree(original, tmp_path / "copy")))
    assert "tuned" in library.dependents("root", copy)
