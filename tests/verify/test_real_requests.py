"""A server is tried with tool calls, schemas, reasoning, long prompts and several requests at once."""

import json
import threading
import time
from pathlib import Path

import httpx
import pytest

from tests import support, tiny
from tests.support import mock_server, need, reference_of, run, tiny_training
from webui.core.events import Events
from webui.core.verdicts import Report
from webui.export.config import ExportSpec
from webui.kinds.deploy.spec import DeploySpec
from webui.kinds.verify.spec import VerifySpec
from webui.serve.client import Client
from webui.serve.engines.builtin import text
from webui.verify.trials.real_requests import try_real_requests

FUNCTION = {"name": "weather", "parameters": {"type": "object", "properties": {"city": {"type": "string"}}}}
TRIED = {"tool_call", "parallel_calls", "spaced_argument", "schema", "reasoning"}
TRIED |= {"spelling", "concurrent", "long_prompt"}


def row(question, **answer):
    messages = [{"role": "user", "content": question}, {"role": "assistant", "content": ""} | answer]
    return {"messages": messages} | ({"tools": [FUNCTION]} if "tool_calls" in answer else {})


def calls(*cities):
    return [{"type": "function", "function": {"name": "weather", "arguments": {"city": city}}} for city in cities]


ROWS = [
    row("Oslo?", tool_calls=calls("Oslo")),
    row("Paris and Rome?", tool_calls=calls("Paris", "Rome\n")),
    row("My order", content='{"team": "billing", "count": 2}'),
    row("Why?", content="Because.", reasoning_content="The parcel is late."),
]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("requests")
    tokenizer = tiny.real_template_tokenizer("qwen3")
    tokenizer.eos_token = "<|im_end|>"
    tokenizer.add_tokens(["<think>", "</think>", "<tool_call>", "</tool_call>"])
    settings = {"hidden_size": 128, "head_dim": 32, "pad_token_id": tiny.SPARE, "eos_token_id": tokenizer.eos_token_id}
    base = tiny.make_model(folder / "base", tokenizer=tokenizer, max_position_embeddings=1024, **settings)
    file = folder / "rows.json"
    file.write_text(json.dumps(ROWS))
    options = {"batch_size": 4, "eval_fraction": 0, "max_steps": 120, "learning_rate": 0.004}
    with support.managed(folder / "workspace") as manager:
        assert run(manager, tiny_training(base, "able", data=str(file), **options)).went_well
        yield manager, run(manager, DeploySpec(model="able", thorough=True))


def statuses(report):
    return {name: check.status for name, check in report.requests.items()}


def test_a_deployment_is_tried_with_each_kind_of_request_that_its_data_has(site):
    report = site[1].state.report
    assert (report.verdict, statuses(report)) == ("pass", dict.fromkeys(TRIED, "pass"))
    assert report.context - 16 < report.longest_prompt < report.context == 1024


@pytest.mark.slow
def test_the_same_holds_on_llama_cpp(site):
    need("llama-server")
    manager, _ = site
    run(manager, ExportSpec(model="able", name="able-gguf", format="gguf", quant="f16"))
    report = run(manager, DeploySpec(model="able-gguf")).state.report
    assert (report.problems, statuses(report)) == ([], dict.fromkeys(TRIED, "pass"))


def calls_left_as_text(asked, message):
    if made := message.pop("tool_calls", None):
        message["content"] = json.dumps(made)


def only_the_first_call(asked, message):
    message["tool_calls"] = message.get("tool_calls", [])[:1]


def streamed_arguments_lost(asked, message):
    for call in message.get("tool_calls", ()) if asked.get("stream") else ():
        call["function"]["arguments"] = ""


def arguments_stripped(asked, message):
    for call in message.get("tool_calls", ()):
        call["function"]["arguments"] = call["function"]["arguments"].replace("\\n", "")


def forced_call_has_other_arguments(asked, message):
    for call in message["tool_calls"] if asked.get("tool_choice") == "required" else ():
        call["function"]["arguments"] = '{"city": "city"}'


def reasoning_in_the_answer(asked, message):
    message["content"] = message.pop("reasoning_content", "") + (message.get("content") or "")


def schema_ignored(asked):
    asked.pop("response_format", None)


def long_prompts_cut(asked):
    for message in asked["messages"]:
        message["content"] = message["content"][:1500]


def proxy(url, change_request=None, change_message=None):
    """Stands before a sound deployment, and spoils what passes through it."""

    def respond(method, path, body):
        asked = json.loads(body)
        if change_request:
            change_request(asked)
        response = httpx.post(f"{url}/chat/completions", json=asked, timeout=120, trust_env=False)
        lines = response.text.replace("data: ", "").split("\n\n")
        chunks = [json.loads(line) for line in lines if line.startswith("{")]
        for choice in (choice for chunk in chunks for choice in chunk.get("choices", ())):
            if change_message:
                change_message(asked, choice.get("message") or choice["delta"])
        form = "data: {}\n\n" if asked.get("stream") else "{}"
        return response.status_code, {}, "".join(form.format(json.dumps(chunk)) for chunk in chunks).encode()

    return respond


def tried(site, respond, tmp_path):
    manager, _ = site
    report = Report()
    with mock_server(respond) as url, Client(url=url, model="able") as client:
        reference = reference_of(manager.workspace.models / "able")
        try_real_requests(client, None, reference, report, Events(tmp_path), thorough=True)
    return {name: (check.status, check.problem.key) for name, check in report.requests.items() if check.problem}


@pytest.mark.parametrize(
    ("fault", "name", "found"),
    [
        ({"change_message": calls_left_as_text}, "tool_call", ("fail", "api_error.calls_plain")),
        ({"change_message": only_the_first_call}, "parallel_calls", ("fail", "api_error.calls_plain")),
        ({"change_message": arguments_stripped}, "spaced_argument", ("warn", "api_error.calls_plain")),
        ({"change_message": streamed_arguments_lost}, "tool_call", ("fail", "api_error.calls_streamed")),
        ({"change_message": forced_call_has_other_arguments}, "tool_call", ("warn", "api_error.calls_forced")),
        ({"change_message": reasoning_in_the_answer}, "reasoning", ("warn", "api_error.reasoning_in_answer")),
        ({"change_request": schema_ignored}, "schema", ("warn", "api_error.schema_ignored")),
        ({"change_request": long_prompts_cut}, "long_prompt", ("warn", "api_error.prompt_cut")),
    ],
)
def test_a_server_that_spoils_one_kind_of_request_is_found_out(site, tmp_path, fault, name, found):
    results = tried(site, proxy(site[1].result.url, **fault), tmp_path)
    assert results.pop(name) == found
    assert results.keys() <= {"parallel_calls", "spaced_argument"}


def test_an_engine_that_garbles_a_run_of_bytes_is_not_served(site, tmp_path):
    """The fault is in the engine's own process: it decodes each token by itself."""
    manager, _ = site
    sound = Path(text.__file__).read_text()
    faulty = sound.replace("text if last else text.rstrip(_NO_CHARACTER)", "text")
    environment = support.extended_package(tmp_path, {"serve/engines/builtin/text.py": faulty})
    done = support.tuneproof(manager, "deploy", "able", "--name", "other", "--json", env=environment)
    printed = json.loads(done.stdout)
    assert printed["verdict"] == "fail" and "a client received" in printed["problems"][0]["message"]


def test_a_server_that_mixes_up_simultaneous_requests_fails(site, tmp_path):
    sound = proxy(site[1].result.url)
    under_way = {}

    def mixing(method, path, body):
        under_way[threading.get_ident()] = body
        time.sleep(0.2)  # so that those which were sent together are all here
        others = [other for other in list(under_way.values()) if other != body]
        try:
            return sound(method, path, others[0] if others else body)
        finally:
            del under_way[threading.get_ident()]

    assert tried(site, mixing, tmp_path) == {"concurrent": ("fail", "api_error.concurrent")}


def test_a_check_by_url_fails_a_server_that_does_not_parse_calls(site):
    manager, deployment = site
    with mock_server(proxy(deployment.result.url, change_message=only_the_first_call)) as url:
        state = run(manager, VerifySpec(target=url, adapter="able", served_name="able")).state
    assert (state.verdict, state.problems[0].key) == ("fail", "api_error.calls_plain")
