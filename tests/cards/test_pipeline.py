"""On described cards, every default path ends in an endpoint, or is refused before it trains."""

import json

import pytest

from tests.cards.jobs import with_tokenizer
from tests.cards.models import described
from tests.cards.table import CARD_GIGABYTES, GB, MODELS, PAGE, ROWS, installed, machine, planned, table
from tests.rows import SAMPLE
from tests.support import fix_of, tuneproof
from webui.core.problems import ProblemError
from webui.data.conversation import Conversation
from webui.evaluation.asking import engine_that_repays
from webui.jobs.admit import admit
from webui.jobs.schedule import Claim, decide
from webui.kinds.deploy.choice import choose
from webui.kinds.deploy.spec import DeploySpec
from webui.kinds.evaluate.spec import EvalSpec
from webui.kinds.registry import KINDS
from webui.models.folder import Card
from webui.models.locate import Source
from webui.models.size.memory import state_bytes
from webui.models.size.shape import shape_of
from webui.serve.engines.vllm import flags
from webui.serve.launch import Launch
from webui.system import devices
from webui.training.config import TrainSpec
from webui.training.memory.estimation import Lengths

DEFAULT_4B = "Qwen/Qwen3-4B-Instruct-2507"


@pytest.fixture
def cards(monkeypatch):
    """Gives this process such cards, as NVML would list them."""

    def plug_in(*gigabytes):
        monkeypatch.setattr(devices, "_visible_gpus", lambda: machine(*gigabytes)[:-1])
        return devices.list_devices()

    return plug_in


def model_folder(tmp_path, model):
    folder = described(tmp_path, model)
    with_tokenizer(folder)
    return folder


def need_of(spec, manager):
    return KINDS[spec.kind].need(spec, manager.workspace)


@pytest.mark.parametrize("programs", [(), ("vllm", "llmcompressor")], ids=["built-in", "vLLM"])
@pytest.mark.parametrize("has_bfloat16", [True, False], ids=["bfloat16", "float16"])
@pytest.mark.parametrize("gigabytes", CARD_GIGABYTES)
@pytest.mark.parametrize("model", MODELS)
def test_a_model_reaches_an_endpoint_within_the_card_or_is_refused_with_what_would(
    tmp_path, model, gigabytes, has_bfloat16, programs
):
    found = machine(gigabytes, has_bfloat16=has_bfloat16)
    with installed(*programs):
        pipeline = planned(tmp_path, model, found)
        if pipeline.refusal:
            offered = fix_of(pipeline.refusal)
            pipeline = planned(tmp_path, offered.model, found, ROWS.cut(offered.max_length or ROWS.longest))
    assert pipeline.fits and pipeline.steps[-1].kind == "deploy"
    assert all(step.device == "cuda:0" and step.bytes <= gigabytes * GB for step in pipeline.steps)


def test_the_manual_has_the_table_of_those_plans(tmp_path):
    assert table(tmp_path) in PAGE.read_text()


@pytest.mark.parametrize(("model", "gigabytes"), [("Qwen/Qwen3-8B", 12), ("Qwen/Qwen3-14B", 24)])
def test_where_the_merge_would_not_fit_the_adapter_is_queued_and_served_on_its_4_bit_base(
    manager, tmp_path, cards, model, gigabytes
):
    found = cards(gigabytes)
    base = model_folder(tmp_path, model)
    with installed("vllm"):
        specs = admit(TrainSpec(model=str(base), data=str(SAMPLE), name="a", deploy=True), manager.workspace, [])
        assert [spec.kind for spec in specs] == ["train", "deploy"] and specs[1].model == "a"

        adapter = manager.workspace.models / "a"
        adapter.mkdir()
        (adapter / "adapter_config.json").write_text(
            json.dumps({"peft_type": "LORA", "base_model_name_or_path": str(base)})
        )
        (adapter / "adapter_model.safetensors").write_bytes((base / "model.safetensors").read_bytes())
        Card(base=str(base), quantize="nf4", precision="bfloat16").save(adapter)
        need = need_of(specs[1], manager)
        source = Source(base=str(base), weights=base, adapter=adapter, quantize="nf4")
        choice = choose(specs[1], Launch(source=source, name="a"), found[:1])
        assert need.gpu_bytes == planned(tmp_path, model, found).steps[-1].bytes
    assert (choice.engine.name, choice.merge_first) == ("builtin", False)
    assert need.gpu_bytes <= decide(need, [], [], found).held["cuda:0"] <= gigabytes * GB


def test_a_model_that_is_trained_elsewhere_is_exported_in_4_bits_or_refused(tmp_path):
    elsewhere = {"slurm_partition": "gpu", "quantize": "none"}
    with installed("vllm", "llmcompressor"):
        pipeline = planned(tmp_path, "Qwen/Qwen3-14B", machine(24), **elsewhere)
    assert [(step.kind, step.engine) for step in pipeline.steps[1:]] == [("export", "vllm"), ("deploy", "vllm")]
    assert pipeline.refusal is None and pipeline.steps[-1].bytes < 16 * GB
    with installed("vllm"):
        refusal = planned(tmp_path, "Qwen/Qwen3-14B", machine(24), **elsewhere).refusal
    assert refusal.key == "out_of_memory.serving" and not fix_of(refusal).deploy


def test_a_training_that_cannot_fit_is_refused_unless_the_user_chose_its_quantization(manager, tmp_path, cards):
    cards(8)
    spec = TrainSpec(model=str(model_folder(tmp_path, "Qwen/Qwen3-14B")), data=str(SAMPLE), name="a")
    with pytest.raises(ProblemError, match=r"Qwen3-14B needs about 1\d\.\d GB, and the GPU has 8\.0") as refused:
        admit(spec, manager.workspace, [])
    assert fix_of(refused.value.problem).model == "Qwen/Qwen3.5-0.8B"
    assert len(admit(spec.changed(quantize="nf4"), manager.workspace, [])) == 1


def test_a_refusal_offers_the_smallest_change_that_fits(tmp_path):
    long_rows = planned(tmp_path, "Qwen/Qwen3-8B", machine(12), Lengths(longest=60_000, mean=900))
    assert fix_of(long_rows.refusal).max_length == 16_384
    assert fix_of(planned(tmp_path, DEFAULT_4B, machine(24), method="full").refusal).method == "lora"


def test_the_estimate_lists_each_step(manager, base):
    arguments = ("train", "--model", base, "--data", SAMPLE, "--name", "a", "--deploy", "--estimate", "--json")
    done = tuneproof(manager, *arguments)
    steps = json.loads(done.stdout)["steps"]
    assert [(step["kind"], step["device"], step["engine"]) for step in steps] == [
        (kind, "cpu", "builtin") for kind in ("train", "merge", "deploy")
    ]
    assert all(step["bytes"] > 0 for step in steps) and "Deploy · cpu · built-in" in done.stderr


def test_the_next_version_of_the_default_model_starts_beside_the_live_one_on_24_gb(manager, tmp_path, cards):
    found = cards(24)
    with installed("vllm"):
        need = need_of(DeploySpec(model=str(model_folder(tmp_path, DEFAULT_4B))), manager)
    live = Claim("live", need, decide(need, [], [], found).held)
    assert live.held == {"cuda:0": 12 * GB} == decide(need, [live], [], found).held


def test_an_evaluation_of_a_large_model_waits_for_a_busy_card_and_one_of_a_small_model_does_not(
    manager, tmp_path, cards
):
    found = cards(24)
    training = TrainSpec(model=str(model_folder(tmp_path, DEFAULT_4B)), data=str(SAMPLE), name="a")
    busy = [Claim("training", need_of(training, manager), {"cuda:0": 24 * GB})]
    large, small = (
        decide(need_of(EvalSpec(model=str(model_folder(tmp_path, model))), manager), busy, [], found)
        for model in ("Qwen/Qwen3-8B", MODELS[0])
    )
    assert (large.outcome, large.jobs, list(small.held)) == ("wait", ("training",), ["cpu"])


@pytest.mark.parametrize("gigabytes", CARD_GIGABYTES)
def test_vllm_is_asked_for_no_more_requests_than_a_hybrids_cache_has_states_for(manager, tmp_path, cards, gigabytes):
    found = cards(gigabytes)
    folder = model_folder(tmp_path, "Qwen/Qwen3.5-0.8B")
    with installed("vllm"):
        reserved = decide(need_of(DeploySpec(model=str(folder)), manager), [], [], found).held["cuda:0"]
    words = flags.arguments(Launch(source=Source(base="m", weights=folder), name="m"), found[:1], reserved, {})
    sequences = int(words[words.index("--max-num-seqs") + 1])
    share = float(words[words.index("--gpu-memory-utilization") + 1])
    shape = shape_of(folder)
    assert state_bytes(shape) == 18 * 4 * (16 * 128 * 128 + 3 * 2048 * 4)
    assert sequences >= 32 and 2 * shape.parameters + sequences * state_bytes(shape) < share * gigabytes * GB - 2 * GB


@pytest.mark.parametrize(
    ("model", "gigabytes", "rows", "programs", "engine"),
    [
        (DEFAULT_4B, 24, 5000, ["vllm"], "vllm"),
        (DEFAULT_4B, 24, 200, ["vllm"], None),
        (DEFAULT_4B, 24, 5000, [], None),
        (DEFAULT_4B, 11, 5000, ["vllm"], None),
    ],
)
def test_many_questions_go_to_vllm_where_it_is_installed_and_fits(tmp_path, model, gigabytes, rows, programs, engine):
    launch = Launch(source=Source(base="m", weights=model_folder(tmp_path, model)), name="m")
    row = Conversation([{"role": "user", "content": "Why? " * 40}, {"role": "assistant", "content": "Because. " * 40}])
    with installed(*programs):
        chosen = engine_that_repays(launch, [row] * rows, machine(gigabytes)[:1], gigabytes * GB)
    assert (chosen and chosen.name) == engine
