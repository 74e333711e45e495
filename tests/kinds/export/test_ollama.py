"""Tool calls and reasoning through the Modelfile, in real Ollama."""

import httpx
import pytest

from tests import tiny
from tests.families import rows
from tests.families.build import tokenizer_of
from tests.families.published import FAMILIES
from tests.support import codes, need, run, tiny_training
from webui.core.events import Events, Run, read_state
from webui.core.problems import ProblemError
from webui.core.verdicts import Report
from webui.data.tokenize.chat_format import ChatFormat
from webui.evaluation.asking import is_too_long
from webui.export.config import ExportSpec
from webui.export.gguf_format import ollama
from webui.export.gguf_format.ollama_check import check_in_ollama
from webui.export.gguf_format.writer import write_gguf
from webui.models.locate import Source
from webui.models.prompting.tokenizer import load_format
from webui.serve.engines import llama_cpp
from webui.serve.launch import Launch
from webui.serve.remote import RemoteModel

PARAMETERS = {
    "days": {"type": "array", "description": 'Which <of> "them"\n', "items": {"type": "integer"}},
    "unit": {"type": "string", "enum": ["摄氏", 1.5]},
}
FORECAST = {"name": "forecast", "description": "A & B", "parameters": {"type": "object", "properties": PARAMETERS}}
TOOLS = [*rows.TOOLS, {"type": "function", "function": FORECAST}]
SECOND_CALL = rows.CALL | {"function": {"name": "forecast", "arguments": '{"days": [1, 2], "unit": {"a": null}}'}}


@pytest.fixture(autouse=True)
def programs():
    need("ollama", "llama-server", "llama-quantize")


def export_folder(folder, base, chat=None, context=4096):
    source = Source(base="b", weights=base)
    write_gguf(source, load_format(source), folder / "model.gguf", "b", lambda *_: None)
    (folder / "Modelfile").write_text(ollama.modelfile(chat or load_format(source), None, {}, context))
    return folder


@pytest.mark.parametrize("name", ["qwen3", "granite", "qwen3_5"])
def test_ollama_renders_tools_calls_and_results_as_the_models_own_template_does(base, tmp_path, name):
    chat = ChatFormat(tokenizer_of(FAMILIES[name]), [0])
    calling = {"role": "assistant", "content": "", "tool_calls": [rows.CALL, SECOND_CALL]}
    round_of_calls = [calling, rows.result_of(rows.CALL), rows.result_of(SECOND_CALL)]
    system, question = rows.about_weather(1)
    answered = [question, *round_of_calls, {"role": "assistant", "content": "Cold."}, question]
    with ollama.private_ollama(export_folder(tmp_path, base, chat), tmp_path) as client:
        for turns in ([question], [system, question], [question, *round_of_calls * 2], answered):
            body = {"model": client.model, "messages": turns, "tools": TOOLS, "_debug_render_only": True}
            answer = httpx.post(f"{client.url}/chat/completions", json=body, trust_env=False, timeout=60).json()
            assert answer["_debug_info"]["rendered_template"] == chat.render(turns, TOOLS, reply=True)


@pytest.mark.parametrize("name", FAMILIES)
def test_llama_cpp_is_told_not_to_think_where_the_template_does_so_only_if_asked(base, tmp_path, name, monkeypatch):
    monkeypatch.setattr(Launch, "template", tokenizer_of(FAMILIES[name]).chat_template)
    source = Source(base="g", weights=tmp_path, gguf=export_folder(tmp_path, base) / "model.gguf")
    is_told = "--chat-template-kwargs" in llama_cpp.arguments(Launch(source=source, name="g"), {})
    assert is_told == (name in ("qwen3_5", "gemma4", "gemma4_moe"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("template_of", "spoiling"),
    [
        ("qwen3", ("}}<tool_call> ", "}}<other> ")),
        ("qwen3_5", ("PARSER ", "# ")),
    ],
    ids=["JSON", "tags"],
)
def test_a_tuned_model_makes_its_call_and_keeps_its_reasoning_apart_in_ollama(manager, tmp_path, template_of, spoiling):
    tokenizer = tokenizer_of(FAMILIES[template_of])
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
        reasoning = "" if FAMILIES[template_of].no_reasoning else rows.REASONING
        assert (thought.reasoning.strip(), thought.text.strip()) == (reasoning, rows.ANSWER)

    modelfile = folder / "Modelfile"
    modelfile.write_text(modelfile.read_text().replace(*spoiling))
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
