"""What is decided for vLLM, on described cards, and what is made of its failures."""

import json
import shutil
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests import tiny
from tests.support import EN, codes, copy_models, edit_json, fix_of, need, run, tiny_training
from webui.core.events import Events, Run, read_state
from webui.core.problems import ProblemError
from webui.data.conversation import Conversation
from webui.evaluation import asking
from webui.kinds.deploy import launching
from webui.kinds.deploy.attempt import Attempt
from webui.kinds.deploy.choice import choose
from webui.kinds.deploy.spec import DeploySpec
from webui.kinds.deploy.worker import deploy
from webui.models.locate import Source
from webui.serve.engines.vllm import flags as vllm_flags
from webui.serve.engines.vllm import hardware, parsers
from webui.serve.engines.vllm.upstream import Vllm
from webui.serve.launch import Launch
from webui.system.devices import Device

GB = 2**30
T4, A100 = Device("cuda:0", "T4", 16 * GB, has_bfloat16=False), Device("cuda:0", "A100", 80 * GB)


def flags(source, cards=(A100,), reserved=None, **launch):
    words, found = vllm_flags.arguments(Launch(source=source, name="m", **launch), list(cards), reserved, {})[2:], {}
    for word in words:
        found |= {word: []} if word.startswith("--") else {}
        found[list(found)[-1]] += [] if word.startswith("--") else [word]
    return {name: " ".join(values) for name, values in found.items()}


@pytest.fixture
def model(base, tmp_path):
    return Source(base="b", weights=shutil.copytree(base, tmp_path / "model"))


@pytest.fixture
def adapter(model, trained, tmp_path):
    return model.model_copy(update={"adapter": shutil.copytree(trained.workspace.models / "tuned", tmp_path / "tuned")})


def test_precision_follows_the_model_and_the_card(model, trained):
    assert [flags(model, cards)["--dtype"] for cards in ([A100], [T4], [])] == ["bfloat16", "float16", "float32"]
    assert flags(Source(base="m", weights=trained.workspace.models / "merged"))["--dtype"] == "float32"  # not cast down
    edit_json(model.weights / "config.json", model_type="gemma3_text")
    assert flags(model, [T4])["--dtype"] == "float32"


def test_it_takes_only_what_was_reserved_and_is_free_and_a_context_that_fits(model):
    busy = Device("cuda:0", "A100", 80 * GB, used_bytes=60 * GB)
    shares = [
        flags(model, [card], size)["--gpu-memory-utilization"]
        for card, size in ((A100, 20 * GB), (A100, 80 * GB), (busy, 40 * GB))
    ]
    assert shares == ["0.25", "0.92", "0.24"]
    assert (flags(model)["--max-model-len"], flags(model, context=512)["--max-model-len"]) == ("auto", "512")


@given(st.sampled_from([(9, 3), (14, 2), (28, 4), (32, 8), (40, 8), (64, 8), (12, 12)]), st.integers(2, 8))
def test_parallel_sizes_use_every_card_and_divide_the_heads(tmp_path_factory, heads, cards):
    (folder := tmp_path_factory.getbasetemp() / "heads").mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps({"num_attention_heads": heads[0], "num_key_value_heads": heads[1]}))
    found = hardware.parallel_flags(Launch(source=Source(base="b", weights=folder), name="m"), cards)
    [tensor], [pipeline] = (map(int, each) for each in found.values())
    assert tensor * pipeline == cards and heads[0] % tensor == 0 and 0 in (heads[1] % tensor, tensor % heads[1])
    assert pipeline == 1 or heads[0] % cards or (heads[1] % cards and cards % heads[1])


def test_a_parallel_size_that_the_heads_forbid_is_refused_with_those_that_work(model):
    with pytest.raises(ProblemError) as refused:
        flags(model, [A100] * 3, flags=["-tp", "3"])
    assert (refused.value.problem.code, refused.value.problem.params["sizes"]) == (
        "engine_unsupported",
        ["1", "2", "4"],
    )


def test_the_users_flags_win_and_multi_node_flags_pass_through(model):
    own = ["--nnodes", "2", "--node-rank", "0", "--master-addr", "head", "--tensor-parallel-size=4", "--dtype", "half"]
    launch = Launch(source=model, name="m", flags=own)
    words = vllm_flags.arguments(launch, [A100] * 2, None, {})
    assert words[-len(own) :] == own and words.count("--dtype") == 1 and "--pipeline-parallel-size" not in words
    assert "VLLM_HOST_IP" not in vllm_flags.environment(launch) and hardware.precision(launch, [A100]) == "float16"


@pytest.mark.parametrize(("rank", "limit"), [(4, "8"), (16, "16"), (24, "32"), (300, "320")])
def test_the_rank_limit_holds_the_adapter(adapter, rank, limit):
    edit_json(adapter.adapter / "adapter_config.json", r=rank)
    found = flags(adapter)
    assert (found["--max-lora-rank"], found["--dtype"], found["--tokenizer"]) == (
        limit,
        "bfloat16",
        str(adapter.adapter),
    )


@pytest.mark.parametrize(
    ("template", "tools", "reasoning"),
    [
        ("smollm2", None, None),
        ("qwen2_5", "hermes", None),
        ("qwen3", "hermes", "qwen3"),
        ("qwen3_instruct_2507", "hermes", None),
        ("qwen3_5_nothink", "qwen3_xml", "qwen3"),
        ("qwen3_5_think", "qwen3_xml", "qwen3"),
        ("llama3_1", "llama3_json", None),
        ("gemma4_v9", "gemma4", "gemma4"),
        ("gptoss", "openai", "openai_gptoss"),
        ("mistral_medium_3_5", "mistral", "mistral"),
    ],
)
def test_parsers_follow_the_template(model, template, tools, reasoning):
    tiny.real_template_tokenizer(template).save_pretrained(model.weights)
    edit_json(model.weights / "config.json", model_type=template)
    assert (flags(model).get("--tool-call-parser"), flags(model).get("--reasoning-parser")) == (tools, reasoning)


def test_granite_gets_its_parser_and_phi_a_template_that_takes_tools(model):
    assert parsers.tool_parser("{% if tools %}<|tool_call|>{% endif %}") == "granite"
    tiny.real_template_tokenizer("phi4_mini").save_pretrained(model.weights)
    assert "<|tool_call|>" in flags(model)["--chat-template"]


def test_gemma_4_writes_the_parts_that_vllm_makes_of_a_text_as_it_wrote_that_text_in_training(model):
    tokenizer = tiny.real_template_tokenizer("gemma4_v5")
    tokenizer.save_pretrained(model.weights)
    texts = [{"role": "system", "content": "Help."}, {"role": "user", "content": "Hi"}]
    parts = [turn | {"content": [{"type": "text", "text": turn["content"]}]} for turn in texts]
    trained = tokenizer.apply_chat_template(texts, tokenize=False)
    assert tokenizer.apply_chat_template(parts, tokenize=False) != trained
    served = tokenizer.apply_chat_template(parts, chat_template=flags(model)["--chat-template"], tokenize=False)
    assert served == trained


def test_sampling_defaults_are_the_models_own(model):
    assert json.loads(flags(model)["--override-generation-config"])["temperature"] == 0
    edit_json(model.weights / "generation_config.json", do_sample=True, temperature=0.7, top_k=20)
    assert json.loads(flags(model)["--override-generation-config"]).items() >= {"temperature": 0.7, "top_k": 20}.items()


def chosen(source, engine=None, on_gpu=True, **launch):
    choice = choose(DeploySpec(model="m", engine=engine), Launch(source=source, name="m", **launch), [A100] * on_gpu)
    return choice.engine.name, choice.merge_first, [each.key for each in choice.notes]


def test_vllm_is_the_default_on_a_gpu_and_its_absence_is_told(model, monkeypatch):
    monkeypatch.setenv("TUNEPROOF_VLLM", sys.executable)
    assert (chosen(model), chosen(model, on_gpu=False)) == (("vllm", False, []), ("builtin", False, []))
    monkeypatch.setenv("TUNEPROOF_VLLM", "/nowhere")
    assert chosen(model) == ("builtin", False, ["engine_missing.slower"])


@pytest.mark.parametrize(
    "change",
    [{"use_dora": True}, {"modules_to_save": ["lm_head"]}, {"r": 1024}, {"init_lora_weights": "pissa"}],
    ids=str,
)
def test_an_adapter_that_vllm_cannot_apply_is_merged_or_moved_and_never_in_silence(adapter, monkeypatch, change):
    monkeypatch.setenv("TUNEPROOF_VLLM", sys.executable)
    edit_json(adapter.adapter / "adapter_config.json", **change)
    assert chosen(adapter) == ("vllm", True, ["engine_changed.merged"])
    assert chosen(adapter, adapters={"other": adapter}) == ("builtin", False, ["engine_changed.builtin"])
    edit_json(adapter.weights / "config.json", quantization_config={"quant_method": "gptq", "bits": 4})
    assert chosen(adapter) == ("builtin", False, ["engine_changed.builtin"])  # not merged into other weights
    with pytest.raises(ProblemError) as refused:
        chosen(adapter, "vllm")
    assert (refused.value.problem.code, fix_of(refused.value.problem).engine) == ("engine_unsupported", "builtin")


def test_adapters_of_another_base_or_template_cannot_share_a_server(adapter, tmp_path):
    other = adapter.model_copy(update={"weights": tiny.make_model(tmp_path / "other", seed=1)})
    with pytest.raises(ProblemError, match="was trained on"):
        chosen(adapter, adapters={"x": other})
    twin = adapter.model_copy(update={"adapter": shutil.copytree(adapter.adapter, tmp_path / "twin")})
    (twin.adapter / "chat_template.jinja").write_text("other")
    with pytest.raises(ProblemError, match="another chat template"):
        chosen(adapter, adapters={"x": twin})


@pytest.mark.parametrize(
    ("output", "key"),
    [
        (
            "ValueError: Free memory on device cuda:0 (3.1/79.2 GiB) on startup is less than desired GPU",
            "out_of_memory.taken",
        ),
        ("ValueError: No available memory for the cache blocks.", "out_of_memory.engine"),
        ("Model architectures ['OwnModel'] are not supported for now.", "engine_unsupported.model"),
        ("vllm: error: unrecognized arguments: --fast", "invalid_option.engine"),
        ("ValueError: LoRA rank 64 is greater than max_lora_rank 16.", "engine_unsupported.refused"),
        ("RuntimeError: The NVIDIA driver on your system is too old (found version 12020).", "cuda_mismatch.error"),
    ],
)
def test_a_start_up_failure_becomes_a_cause(output, key):
    found = Vllm.explain(
        f"INFO starting\n{output}\nRuntimeError: Engine core initialization failed. See root cause above."
    )
    assert found.key == key and found.message(EN)


def stand_in(tmp_path, monkeypatch, body):
    (script := tmp_path / "vllm").write_text(f"#!{sys.executable}\nimport sys\n{body}")
    script.chmod(0o755)
    monkeypatch.setenv("TUNEPROOF_VLLM", str(script))


def test_a_context_beyond_the_cache_offers_the_one_that_fits(manager, base, tmp_path, monkeypatch):
    stand_in(
        tmp_path,
        monkeypatch,
        "sys.exit('ValueError: Based on the available memory, the estimated maximum model length is 2048.')",
    )
    job = run(manager, DeploySpec(model=str(base), engine="vllm", max_length=4096))
    assert (codes(job), fix_of(job.state.problems[0]).max_length) == (["out_of_memory"], 2048)
    assert "--max-model-len 4096" in job.result.command


def test_such_an_adapter_reaches_vllm_merged_and_an_unknown_failure_offers_the_other_engine(
    manager, adapter, tmp_path, monkeypatch
):
    stand_in(tmp_path, monkeypatch, "import os\nsys.exit(f'OddError: {sorted(os.listdir(sys.argv[2]))}')")
    edit_json(adapter.adapter / "adapter_config.json", rank_pattern={"nothing": 4})
    job = run(manager, DeploySpec(model=str(adapter.adapter), engine="vllm"))
    assert codes(job) == ["engine_failed", "engine_changed"] and "'model.safetensors'" in job.state.problems[0].message(
        EN
    )
    assert fix_of(job.state.problems[0]).engine == "builtin" and not list(manager.workspace.models.iterdir())


@pytest.mark.parametrize("flag", ["--host 0.0.0.0", "--api-key=secret", "--api_k secret", "--hf-token secret", "'open"])
def test_flags_that_would_open_a_port_or_store_a_secret_are_refused(manager, base, flag):
    with pytest.raises(ProblemError) as refused:
        manager.submit(DeploySpec(model=str(base), engine_flags=flag))
    assert refused.value.problem.code == "invalid_option" and "secret" not in refused.value.problem.model_dump_json()


def test_a_missing_engine_says_how_to_install_it(manager, base, monkeypatch):
    monkeypatch.setenv("TUNEPROOF_VLLM", "/nowhere")
    with pytest.raises(ProblemError) as refused:
        manager.submit(DeploySpec(model=str(base), engine="vllm"))
    assert "./run.sh install vllm" in refused.value.problem.fix(EN)


@pytest.fixture
def job(manager):
    """For a worker's function that is called in this process."""
    (folder := manager.workspace.jobs / "job-1").mkdir()
    return Run(manager.workspace, folder, Events(folder))


def test_a_vllm_that_nobody_asked_for_and_that_cannot_start_makes_way(job, base, tmp_path, monkeypatch):
    stand_in(tmp_path, monkeypatch, "sys.exit('RuntimeError: Failed to find C compiler.')")
    monkeypatch.setattr(launching, "held_cards", lambda: [A100])
    monkeypatch.setattr(Attempt, "_try_routes", lambda *_: None)  # there is no gateway
    monkeypatch.setattr(Attempt, "_serve", lambda *_: None)
    deploy(DeploySpec(model=str(base), name="m", port=1, force=True), job)
    state = read_state(job.folder)
    [changed] = [problem for problem in state.problems if problem.code == "engine_changed"]
    assert state.resolved["engine"] == "builtin" and state.report and "C compiler" in changed.message(EN)


def test_a_merge_that_outgrows_the_card_in_float32_is_served_as_its_adapter(manager, job, trained, monkeypatch):
    copy_models(trained, manager, "tuned", "merged")
    monkeypatch.setattr(launching, "float32_outgrows", lambda *_: {"needed": 32, "total": 24, "unmerged": 17})
    with launching.prepared_launch(DeploySpec(model="merged", name="m"), job) as launch:
        assert launch.source.adapter == manager.workspace.models / "tuned"
    assert [problem.key for problem in read_state(job.folder).problems] == ["precision_raised.serves_adapter"]


@pytest.mark.parametrize("starts", [pytest.param(True, marks=pytest.mark.slow), False])
@pytest.mark.slow
def test_many_questions_are_put_to_vllm_once_it_has_passed_the_check(manager, job, tmp_path, monkeypatch, starts):
    need("vllm") if starts else stand_in(tmp_path, monkeypatch, "sys.exit('OddError: no')")
    wide = tiny.make_model(tmp_path / "wide", head_dim=64)  # vLLM's CPU build takes no smaller heads
    assert run(manager, tiny_training(wide, "a")).state.verdict == "pass"
    monkeypatch.setattr(asking, "held_cards", lambda: [A100])
    monkeypatch.setattr(asking, "reserved_bytes", lambda: 40 * GB)
    question = [{"role": "user", "content": "Where is my parcel?"}]
    rows = [Conversation([*question, {"role": "assistant", "content": "Team: post " * 30}])] * 5000
    with asking.connect("a", rows, job, False, asking.UrlAccess(None, "KEY")) as connection:
        assert connection.started_engine == ("vllm" if starts else "builtin")
        assert asking.Replier(connection.model).answer(question, 12).text.startswith("Team: ")
    assert [problem.code for problem in read_state(job.folder).problems] == ([] if starts else ["engine_changed"])
