import json
import shutil
import subprocess
import sys

import gguf
import httpx
import pytest
import torch
from tokenizers import Regex, pre_tokenizers
from transformers import Qwen2Tokenizer

from tests import tiny
from tests.faults import edit_weights
from tests.kinds.merge.test_merge import make_adapter, merged
from tests.models.test_system_prompt import AWKWARD_SYSTEM, system_turn
from tests.support import codes, copy_models, fix_of, managed, need, run, settle, tuneproof
from tests.tiny import GRANITE
from webui.core.events import Events, Run
from webui.core.problems import ProblemError
from webui.core.verdicts import Report
from webui.data.conversation import Conversation
from webui.data.tokenize.chat_format import ChatFormat
from webui.export.config import ExportSpec
from webui.export.gguf_format import gguf_vocabulary, ollama
from webui.export.gguf_format.ollama_check import check_in_ollama
from webui.export.gguf_format.writer import write_gguf
from webui.forward.logprobs import reply_logprobs
from webui.kinds.deploy.spec import DeploySpec
from webui.kinds.verify.spec import VerifySpec
from webui.models import load
from webui.models.locate import Source, cards, find
from webui.models.prompting.system_prompt import write_system
from webui.models.prompting.tokenizer import load_format
from webui.serve.launch import Launch
from webui.serve.protocol.requests import NO_DEFAULT_SYSTEM
from webui.serve.running import start_engine
from webui.verify.reference import SPELLING_TEST
from webui.verify.weights.projection import project

LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 500.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
}
GEMMA = {"query_pre_attn_scalar": 16, "sliding_window": 24}
EXPERTS = {"num_experts": 12, "num_experts_per_tok": 3, "moe_intermediate_size": 32, "norm_topk_prob": True}
YARN = {"rope_type": "yarn", "rope_theta": 100.0, "factor": 4.0, "original_max_position_embeddings": 1024}
LONG_ROPE = {"rope_type": "longrope", "short_factor": [1.5] * 6, "long_factor": [9.0] * 6, "rope_theta": 100.0}
TURNS = [{"role": "system", "content": "S"}, {"role": "user", "content": "Where is my parcel? 包裹 123"}]


@pytest.fixture(autouse=True)
def llama_cpp():
    need("llama-server", "llama-quantize")


def shaken(tensors):
    """Fresh norms and biases are all alike, which would hide a wrong one."""
    return {
        name: each + 0.2 * torch.randn_like(each) if each.dim() == 1 or "bias" in name else each
        for name, each in tensors.items()
    }


@pytest.mark.parametrize(
    ("family", "pieces", "settings"),
    [
        (
            "llama",
            False,
            {"tie_word_embeddings": False, "rope_parameters": LLAMA3_ROPE | {"original_max_position_embeddings": 64}},
        ),
        ("mistral", True, {"rope_theta": 100.0}),
        ("qwen2", False, {}),
        ("mixtral", True, {"num_local_experts": 4}),
        (
            "ministral3",
            False,
            {
                "rope_parameters": YARN
                | {
                    "original_max_position_embeddings": 16,
                    "mscale": 1.0,
                    "mscale_all_dim": 1.0,
                    "llama_4_scaling_beta": 0.1,
                }
            },
        ),
        ("smollm3", False, {"num_hidden_layers": 4}),
        ("granite", False, {"attention_multiplier": 0.2, "logits_scaling": 1.5}),
        ("granitemoehybrid", False, GRANITE),
        (
            "phi3",
            False,
            {"rope_parameters": LONG_ROPE | {"partial_rotary_factor": 0.75}, "original_max_position_embeddings": 256},
        ),
        (
            "gpt_oss",
            False,
            {"num_local_experts": 4, "num_experts_per_tok": 2, "sliding_window": 24, "rope_parameters": YARN}
            | {"tie_word_embeddings": False},
        ),
        ("qwen3", False, {"rope_parameters": YARN}),
        ("qwen3_moe", False, EXPERTS),
        (
            "qwen3_5_moe_text",
            False,
            EXPERTS
            | tiny.LINEAR
            | {"linear_num_value_heads": 4, "head_dim": 32, "shared_expert_intermediate_size": 32}
            | {"layer_types": ["linear_attention", "full_attention"]},
        ),
        (
            "gemma4",
            True,
            {"enable_moe_block": True, "num_experts": 8, "top_k_experts": 2, "moe_intermediate_size": 32}
            | {"attention_k_eq_v": True, "num_global_key_value_heads": 1, "global_head_dim": 32, "sliding_window": 24}
            | {"layer_types": ["sliding_attention", "full_attention"], "hidden_size_per_layer_input": 0},
        ),
        ("qwen3_5", False, {"linear_num_value_heads": 4, "head_dim": 32}),
        ("gemma", True, {}),
        ("gemma2", True, GEMMA),
        ("gemma3_text", True, GEMMA | {"num_hidden_layers": 6}),
        (
            "gemma4",
            True,
            {
                "num_hidden_layers": 4,
                "num_kv_shared_layers": 2,
                "global_head_dim": 32,
                "sliding_window": 24,
                "layer_types": ["sliding_attention", "full_attention"] * 2,
            },
        ),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_each_family_tokenizes_and_scores_in_llama_cpp_as_in_transformers(tmp_path, family, pieces, settings):
    tokenizer = tiny.sentence_piece_tokenizer() if pieces else tiny.make_tokenizer()
    folder = tiny.make_model(tmp_path / "model", family, dtype=torch.float16, tokenizer=tokenizer, **settings)
    edit_weights(folder, shaken)
    chat = load_format(source := Source(base="m", weights=folder))
    write_gguf(source, chat, file := tmp_path / "m.gguf", "m", lambda *_: None)
    prompt, reply = chat.prompt_ids(TURNS), chat.encode("Team: delivery, and soon.")
    [logprobs] = reply_logprobs(load.load_model(source, "float32"), prompt, reply)
    wanted = logprobs[:, : len(tokenizer)].topk(5)
    with start_engine(
        Launch(source=Source(base="m", weights=tmp_path, gguf=file), name="m", engine="llama.cpp")
    ) as engine:
        assert engine.client.tokenize(TURNS, None) == prompt
        assert engine.client.encode("<|end|>" + SPELLING_TEST) == chat.encode("<|end|>" + SPELLING_TEST)
        scores = torch.tensor(engine.client.score(prompt, reply, wanted.indices.tolist()))
    torch.testing.assert_close(scores, wanted.values, atol=0.04, rtol=0)


def test_a_pre_tokenizer_is_named_by_its_rule_and_an_unknown_one_is_refused():
    def name(tokenizer):
        return gguf_vocabulary.pre_tokenizer_name(json.loads(tokenizer.backend_tokenizer.to_str()))

    tokenizer = tiny.make_tokenizer()
    assert (name(Qwen2Tokenizer()), name(tokenizer)) == ("qwen2", "gpt-2")
    tokenizer.backend_tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex(r"\d"), "isolated")
    with pytest.raises(ProblemError, match="tokenizer"):
        name(tokenizer)


@pytest.fixture(scope="module")
def site(tmp_path_factory, trained):
    need("llama-server", "llama-quantize", "ollama")
    with managed(tmp_path_factory.mktemp("gguf")) as manager:
        copy_models(trained, manager, "tuned")
        first = manager.submit(ExportSpec(model="tuned", format="gguf", quant="all", name="g"))
        jobs = [settle(manager, each) for each in manager.store.pipeline(first)]
        assert [job.state.verdict for job in jobs] == ["pass"] * 3, [job.log_tail(1500) for job in jobs]
        yield manager


def test_each_quantization_passes_in_llama_cpp_and_ollama_and_shows_its_figures(site):
    figures = [cards(site.workspace)[f"g-{each}"].figures for each in ("f16", "q8_0", "q4_k_m")]
    assert figures[0]["bytes"] > figures[1]["bytes"] > figures[2]["bytes"]
    assert all(each["tokens_per_second"] > 0 and each["tuning_kept"] > 0.9 for each in figures)
    assert [site.get(f"export-{n}").result.also_checked["Ollama"].verdict for n in (1, 2, 3)] == ["pass"] * 3
    assert [site.get(f"export-{n}").state.report.precision for n in (2, 3)] == ["8-bit", "5-bit"]  # so narrow
    assert {each.name for each in (site.workspace.models / "g-q8_0").iterdir()} == {
        *("model.gguf", "Modelfile", "generation_config.json", "tuneproof.json")
    }


def test_a_gguf_model_chats_and_cannot_be_trained_or_given_to_another_engine(site):
    assert tuneproof(site, "chat", "g-q8_0", "--prompt", "Where is my parcel?").stdout.startswith("Team: ")
    assert (
        "exported or quantised"
        in tuneproof(site, "train", "--model", "g-f16", "--identity-name", "A", "--name", "n").stderr
    )
    job = run(site, DeploySpec(model="g-f16", engine="builtin"))
    assert (codes(job), fix_of(job.state.problems[0]).engine) == (["engine_unsupported"], None)


@pytest.mark.parametrize(
    ("key", "code"),
    [
        ("llama.rope.freq_base", "config_mismatch"),
        ("tokenizer.chat_template", "prompt_mismatch"),
        ("tokenizer.ggml.pre", "tokenizer_mismatch"),
    ],
)
def test_a_conversion_that_lost_something_fails_with_its_name(site, tmp_path, key, code):
    whole, lossy = site.workspace.models / "g-q4_k_m/model.gguf", tmp_path / "theirs.gguf"
    subprocess.run(
        [
            sys.executable,
            "-m",
            gguf.__name__ + ".scripts.gguf_new_metadata",
            whole,
            lossy,
            "--remove-metadata",
            key,
            "--force",
        ],
        check=True,
        capture_output=True,
    )
    job = run(site, VerifySpec(target=str(lossy), adapter="tuned"))
    assert (job.state.verdict, codes(job)) == ("fail", [code])


def test_a_greedy_model_stays_greedy_on_ollamas_openai_route_which_resets_the_temperature(site, tmp_path):
    folder = shutil.copytree(site.workspace.models / "g-f16", tmp_path / "copy")
    odd_question = [{"role": "user", "content": "zq 77 ~~"}]

    def replies():
        with ollama.private_ollama(folder, tmp_path) as client:
            return {client.answer(messages=odd_question, max_tokens=20, seed=n).text for n in range(1, 21)}

    assert len(replies()) == 1
    (folder / "Modelfile").write_text((folder / "Modelfile").read_text().replace("top_k 1\n", "top_k 0\n"))
    assert len(replies()) > 1


def test_a_modelfile_without_its_template_fails_in_ollama(site, tmp_path):
    folder = shutil.copytree(site.workspace.models / "g-f16", tmp_path / "bare")
    assert 'PARAMETER stop "<|end|>"' in (folder / "Modelfile").read_text()
    (folder / "Modelfile").write_text("FROM ./model.gguf\n")
    report = Report()
    check_in_ollama(
        find(str(folder), site.workspace, trust_remote_code=False),
        report,
        Run(site.workspace, tmp_path, Events(tmp_path)),
    )
    assert (report.verdict, report.problems[0].key) == ("fail", "prompt_mismatch.ollama")


@pytest.mark.parametrize(
    ("template", "system"),
    [("smollm2", None), ("llama3", "Sort:\n\\ 好"), ("gemma3", None), ("mistral", None), ("qwen3", AWKWARD_SYSTEM)],
)
def test_ollama_renders_a_conversation_as_the_models_own_template_does(site, tmp_path, template, system):
    chat = ChatFormat(tiny.real_template_tokenizer(template), [tiny.TEXT_END])
    shutil.copy(site.workspace.models / "g-f16/model.gguf", tmp_path)
    (tmp_path / "Modelfile").write_text(ollama.modelfile(chat, system, {}, 4096))
    said = [
        {"role": role, "content": text}
        for role, text in (("user", 'A "q" {{ x }}'), ("assistant", "答"), ("user", "B"))
    ]
    with ollama.private_ollama(tmp_path, tmp_path) as client:
        for turns in (said[:1], said, [TURNS[0], *said]):
            body = {"model": client.model, "messages": turns, "_debug_render_only": True}
            answer = httpx.post(f"{client.url}/chat/completions", json=body, trust_env=False, timeout=60).json()
            rendered = answer["_debug_info"]["rendered_template"]
            as_trained = Conversation(turns).with_system(system).messages
            assert rendered == chat.render(as_trained, reply=True).removeprefix("<|bos|>")


def test_llama_cpp_takes_any_system_prompt_from_a_gguf_file_that_stands_alone(site, base, tmp_path):
    write_system(folder := shutil.copytree(base, tmp_path / "model"), AWKWARD_SYSTEM)
    source, file = Source(base="b", weights=folder), tmp_path / "alone.gguf"
    write_gguf(source, chat := load_format(source), file, "b", lambda *_: None)
    question = [{"role": "user", "content": "Hi"}]
    without = {"chat_template_kwargs": NO_DEFAULT_SYSTEM}
    launch = Launch(source=Source(base="b", weights=tmp_path, gguf=file), name="b", engine="llama.cpp")
    with start_engine(launch) as engine:
        assert engine.client.tokenize(question, None) == chat.prompt_ids([system_turn(AWKWARD_SYSTEM), *question])
        assert engine.client.tokenize(question, None, **without) == chat.prompt_ids(question)


def test_a_gguf_file_that_was_copied_alone_is_known_by_its_weights(site, tmp_path):
    file = shutil.copy(site.workspace.models / "g-f16/model.gguf", tmp_path / "copied.gguf")
    assert run(site, VerifySpec(target=str(file))).state.verdict == "pass"


@pytest.mark.parametrize(
    ("family", "settings"),
    [("gpt2", {}), ("granitemoehybrid", GRANITE | {"num_local_experts": 4})],
    ids=["gpt2", "experts"],
)
def test_a_model_that_cannot_be_written_is_refused_at_once_by_name(manager, tmp_path, family, settings):
    with pytest.raises(ProblemError, match=family):
        manager.submit(
            ExportSpec(model=str(tiny.make_model(tmp_path / "m", family, **settings)), format="gguf", name="g")
        )


@pytest.mark.parametrize(
    ("family", "settings", "targets"),
    [
        ("granitemoehybrid", GRANITE, {"target_modules": ["input_linear"]}),
        (
            "qwen3_moe",
            EXPERTS,
            {"target_modules": [], "target_parameters": ["experts.gate_up_proj", "experts.down_proj"]},
        ),
    ],
    ids=["split", "stacked"],
)
def test_an_update_is_found_in_tensors_that_gguf_splits_or_stacks(tmp_path, family, settings, targets):
    base = tiny.make_model(tmp_path / "base", family, dtype=torch.float16, **settings)
    adapter, _ = make_adapter(base, tmp_path / "adapter", **targets)
    scales = []
    for name, folder in (("tuned", merged(adapter, tmp_path)), ("untuned", base)):
        source = Source(base=name, weights=folder)
        write_gguf(source, load_format(source), file := tmp_path / f"{name}.gguf", name, lambda *_: None)
        fit = project(Source(base=name, weights=tmp_path, gguf=file), adapter)
        scales.append((round(fit.scale, 1), fit.problem and fit.problem.code))
    assert scales == [(1, None), (0, "tuning_lost")]
