"""Tool calls and reasoning through the Modelfile, in real Ollama."""

import subprocess

import httpx
import pytest

from tests import tiny
from tests.families import rows
from tests.families.build import tokenizer_of
from tests.families.published import FAMILIES
from tests.families.test_replies import chat_of
from tests.support import codes, free_port, need, run, tiny_training, wait_for
from webui.core.events import Events, Run, read_state
from webui.core.problems import ProblemError
from webui.core.verdicts import Report
from webui.evaluation.asking import is_too_long
from webui.export.config import ExportSpec
from webui.export.gguf_format import ollama
from webui.export.gguf_format.gguf_vocabulary import adds_bos
from webui.export.gguf_format.ollama_check import check_in_ollama
from webui.export.gguf_format.writer import write_gguf
from webui.models.locate import Source
from webui.models.prompting.tokenizer import load_format
from webui.serve.engines import llama_cpp
from webui.serve.launch import Launch
from webui.serve.remote import RemoteModel
from webui.system import programs
from webui.system.children import ended_with
from webui.system.processes import port_answers

PARAMETERS = {
    "days": {"type": "array", "description": "Which <of> the user's days?\n", "items": {"type": "integer"}},
    "unit": {"type": "string", "enum": ["摄氏", "K"]},
}
FORECAST = {"name": "forecast", "description": "A & B\\", "parameters": {"type": "object", "properties": PARAMETERS}}
TOOLS = [*rows.TOOLS, {"type": "function", "function": FORECAST}]
SECOND_CALL = rows.CALL | {"id": "call67890"}
SECOND_CALL["function"] = {"name": "forecast", "arguments": '{"days": [1, 2], "unit": {"a": true}}'}


@pytest.fixture(autouse=True)
def installed():
    need("ollama", "llama-server", "llama-quantize")


def export_folder(folder, base, chat=None, context=4096):
    source = Source(base="b", weights=base)
    write_gguf(source, load_format(source), folder / "model.gguf", "b", lambda *_: None)
    (folder / "Modelfile").write_text(ollama.modelfile(chat or load_format(source), None, {}, context))
    return folder


@pytest.mark.parametrize("name", [name for name, family in FAMILIES.items() if not family.no_tools])
def test_ollama_renders_tools_calls_and_results_as_the_models_own_template_does(base, tmp_path, name):
    chat = chat_of(FAMILIES[name])
    calls = [SECOND_CALL] if name in ("llama3", "gpt_oss") else [rows.CALL, SECOND_CALL]  # these take one a turn
    round_of_calls = [{"role": "assistant", "content": "", "tool_calls": calls}, *map(rows.result_of, calls)]
    system, question = rows.about_weather(1)
    answered = [question, *round_of_calls, {"role": "assistant", "content": "Cold."}, question]
    with ollama.private_ollama(export_folder(tmp_path, base, chat), tmp_path) as client:
        for turns in ([question], [system, question], [question, *round_of_calls * 2], answered):
            body = {"model": client.model, "messages": turns, "tools": TOOLS, "_debug_render_only": True}
            answer = httpx.post(f"{client.url}/chat/completions", json=body, trust_env=False, timeout=60).json()
            added = chat.tokenizer.bos_token if adds_bos(chat) else ""
            assert added + answer["_debug_info"]["rendered_template"] == chat.render(turns, TOOLS, reply=True)


@pytest.mark.parametrize("name", FAMILIES)
def test_llama_cpp_is_told_not_to_think_where_the_template_does_so_only_if_asked(base, tmp_path, name, monkeypatch):
    monkeypatch.setattr(Launch, "template", tokenizer_of(FAMILIES[name]).chat_template)
    source = Source(base="g", weights=tmp_path, gguf=export_folder(tmp_path, base) / "model.gguf")
    is_told = "--chat-template-kwargs" in llama_cpp.arguments(Launch(source=source, name="g"), {})
    assert is_told == (name in ("qwen3_5", "gemma4", "gemma4_moe"))


@pytest.mark.parametrize("name", [name for name, family in FAMILIES.items() if not family.no_tools])
def test_llama_cpp_renders_a_call_and_its_result_as_training_does(tmp_path, name):
    tokenizer = tokenizer_of(FAMILIES[name])
    ids = {"eos_token_id": tokenizer.eos_token_id, "pad_token_id": None, "bos_token_id": None}
    base = tiny.make_model(tmp_path / "base", tokenizer=tokenizer, vocab_size=len(tokenizer), **ids)
    source = Source(base="g", weights=tmp_path, gguf=export_folder(tmp_path, base) / "model.gguf")
    command = llama_cpp.arguments(Launch(source=source, name="g"), {"--port": [str(port := free_port())]})
    server = subprocess.Popen([programs.require("llama-server"), *command], process_group=0)
    body = {"messages": rows.TOOL_ROWS[0]["messages"][:-1], "tools": rows.TOOLS}
    with ended_with(server), httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as client:
        wait_for(lambda: port_answers(port) and client.get("/health").is_success)
        prompt = client.post("/apply-template", json=body).raise_for_status().json()["prompt"]
    chat = load_format(Source(base="b", weights=base))
    assert (tokenizer.bos_token if adds_bos(chat) else "") + prompt == chat.render(**body, reply=True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "template"),
    [(name, None) for name in ("qwen3", "qwen3_5", "gemma4", "llama3", "phi4", "gpt_oss", "smollm3", "mistral3")]
    + [("qwen3_5", "qwen3_5_think")],
)
def test_a_tuned_model_makes_its_call_and_keeps_its_reasoning_apart_in_ollama(manager, tmp_path, family, template):
    tokenizer = tokenizer_of(FAMILIES[family], template=template)
    ids = {"eos_token_id": tokenizer.eos_token_id, "pad_token_id": None, "bos_token_id": None}
    base = tiny.make_model(tmp_path / "base", tokenizer=tokenizer, vocab_size=len(tokenizer), **ids)
    data = rows.write(tmp_path / "rows.jsonl", rows.ROWS)
    training = tiny_training(base, "a", data=data, batch_size=4, max_steps=200, eval_steps=200, method="full")
    assert run(manager, training.changed(learning_rate=0.003)).went_well
    job = run(manager, ExportSpec(model="a", format="gguf", quant="f16", name="g"))
    assert (job.state.verdict, codes(job)) == ("pass", []), job.log_tail()

    folder = manager.workspace.models / "g"
    with ollama.private_ollama(folder, tmp_path) as client:
        called = client.answer(messages=rows.about_weather(110), tools=rows.TOOLS)
        assert called.plain_calls == [{"name": "weather", "arguments": {"city": "Oslo"}}] and not called.text.strip()
        thought = client.answer(messages=rows.about_parcel(110))
        reasoning = "" if FAMILIES[family].no_reasoning and not template else rows.REASONING
        assert (thought.reasoning.strip(), thought.text.strip()) == (reasoning, rows.ANSWER)

    modelfile = folder / "Modelfile"
    without_parser = modelfile.read_text().replace("PARSER ", "# ")
    modelfile.write_text(without_parser.replace("{{ if .ToolCalls }}", "{{ if .ToolCalls }}<other>", 1))
    check_in_ollama(
        Source(base="g", weights=folder, gguf=folder / "model.gguf"),
        Report(),
        Run(manager.workspace, tmp_path, Events(tmp_path)),
    )
    assert "api_error.ollama" in [problem.key for problem in read_state(tmp_path).problems]


@pytest.mark.parametrize("turns", [1, 41])
def test_a_prompt_that_ollama_would_cut_in_silence_counts_as_too_long(base, tmp_path, turns):
    def conversation(words):
        roles = [("user", "assistant")[number % 2] for number in range(turns)]
        return [{"role": role, "content": " parcel" * (words // turns)} for role in roles]

    with (
        ollama.private_ollama(export_folder(tmp_path, base, context=2048), tmp_path) as client,
        RemoteModel(client.url, client.model, None) as teacher,
    ):
        assert teacher.answer(messages=conversation(500), max_tokens=1).prompt_tokens > 500
        with pytest.raises(ProblemError) as refused:
            teacher.answer(messages=conversation(2500), max_tokens=1)
    assert is_too_long(refused.value)
