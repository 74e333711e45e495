"""The deployed API, through the gateway, with OpenAI's own client."""

import json
import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import openai
import psutil
import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from tests import support
from tests.support import (
    SYSTEM,
    codes,
    copy_models,
    fix_of,
    is_gone,
    listening_addresses,
    mock_server,
    openai_like,
    run,
    wait_for,
)
from tests.tiny import END
from webui.core.problems import ProblemError
from webui.kinds.deploy.spec import DeploySpec
from webui.serve.client import Client
from webui.serve.gateway import routes
from webui.ui.views.snippets import snippets

TURNS = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": "Where is my parcel?"}]
ENDLESS = {"logit_bias": {END: -100}, "response_format": {"type": "text"}}


@pytest.fixture(scope="module")
def site(tmp_path_factory, trained):
    with support.managed(tmp_path_factory.mktemp("site")) as manager:
        copy_models(trained, manager, "tuned", "merged")
        jobs = [manager.submit(DeploySpec(model=name)) for name in ("merged", "tuned")]
        assert [support.settle(manager, job).state.verdict for job in jobs] == ["pass", "pass"]
        yield manager


@pytest.fixture
def job(site):
    return site.get("deploy-1")


@pytest.fixture
def client(job):
    with openai.OpenAI(base_url=job.result.url, api_key="unused", max_retries=0) as made:
        yield made


def chat(client, **options):
    return client.chat.completions.create(**{"model": "merged", "messages": TURNS} | options)


def text(client, **options):
    return chat(client, **options).choices[0].message.content


def test_models_are_listed_and_the_adapter_answers_like_the_merged_model(client):
    assert [model.id for model in client.models.list()] == ["merged", "tuned"]
    assert client.models.retrieve("tuned").id == "tuned"
    assert text(client, model="tuned") == text(client)


def test_reply_usage_and_logprobs_equal_plain_transformers(client, site):
    folder = site.workspace.models / "merged"
    tokenizer, model = AutoTokenizer.from_pretrained(folder), AutoModelForCausalLM.from_pretrained(folder)
    prompt = tokenizer.apply_chat_template(TURNS, add_generation_prompt=True, return_tensors="pt")
    expected = model.generate(**prompt, max_new_tokens=20, output_logits=True, return_dict_in_generate=True)
    ids = expected.sequences[0, prompt["input_ids"].shape[1] :]

    reply = chat(client, logprobs=True, top_logprobs=3)
    [choice] = reply.choices
    assert (choice.message.content, choice.finish_reason) == (tokenizer.decode(ids, skip_special_tokens=True), "stop")
    assert (reply.usage.prompt_tokens, reply.usage.completion_tokens) == (prompt["input_ids"].shape[1], len(ids))
    top = [[each.logprob for each in token.top_logprobs] for token in choice.logprobs.content]
    torch.testing.assert_close(
        torch.tensor(top),
        torch.cat(expected.logits).log_softmax(-1)[:, : len(tokenizer)].topk(3).values,
        atol=1e-4,
        rtol=0,
    )


def test_a_stream_equals_the_plain_reply_and_ends_with_reason_and_usage(client):
    *pieces, last = chat(client, stream=True, stream_options={"include_usage": True})
    whole = chat(client)
    assert "".join(each.choices[0].delta.content for each in pieces) == whole.choices[0].message.content
    assert pieces[0].choices[0].delta.role == "assistant"
    assert [each.choices[0].finish_reason for each in pieces] == [None] * (len(pieces) - 1) + ["stop"]
    assert (last.choices, last.usage) == ([], whole.usage)


def test_stop_and_length(client):
    stopped, cut = chat(client, stop=["m:", "zzz"]), chat(client, max_completion_tokens=1)
    assert (stopped.choices[0].message.content, stopped.choices[0].finish_reason) == ("Tea", "stop")
    assert (cut.usage.completion_tokens, cut.choices[0].finish_reason) == (1, "length")


def test_a_seed_fixes_a_sampled_reply_also_among_other_requests(client):
    with ThreadPoolExecutor(4) as pool:
        one, two, again, _ = pool.map(
            lambda seed: text(client, temperature=2, seed=seed, max_tokens=30, **ENDLESS), (1, 2, 1, 3)
        )
    assert one == again != two
    assert text(client, temperature=2, top_p=0.001) == text(client)


def test_penalties_reduce_repetition(client):
    def distinct(**options):
        return len(
            {
                each.token
                for each in chat(client, max_tokens=60, logprobs=True, **ENDLESS | options).choices[0].logprobs.content
            }
        )

    assert distinct(frequency_penalty=2, presence_penalty=2) > distinct()


def test_completions_take_text_or_ids_and_stream(client):
    prompt = f"<|start|>system\n{SYSTEM}<|end|>\n<|start|>user\nWhere is my parcel?<|end|>\n<|start|>assistant\n"
    reply = client.completions.create(model="merged", prompt=prompt, logprobs=2)
    [choice] = reply.choices
    assert (choice.text, choice.finish_reason) == (text(client), "stop")
    assert len(choice.logprobs.token_logprobs) == reply.usage.completion_tokens
    assert (
        "".join(each.choices[0].text for each in client.completions.create(model="merged", prompt=prompt, stream=True))
        == choice.text
    )
    assert client.completions.create(model="merged", prompt=[5, 6], logit_bias={END: -100}).usage.total_tokens == 2 + 16


@pytest.mark.parametrize(
    ("options", "status", "param"),
    [
        ({"model": "../routes/merged"}, 404, "model"),
        ({"messages": []}, 400, "messages"),
        ({"temperature": 9}, 400, "temperature"),
        ({"tools": [{"type": "function", "function": {"name": "f"}}]}, 400, "tools"),
        (
            {"response_format": {"type": "json_schema", "json_schema": {"schema": {"type": "x"}}}},
            400,
            "response_format",
        ),
        ({"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}, 400, "messages.0.content"),
        ({"messages": [{"role": "user", "content": "x y " * 5000}], "stream": True}, 400, "messages"),
        ({"logit_bias": {500: 1}}, 400, "messages"),
    ],
)
def test_errors_have_openais_shape(client, options, status, param):
    with pytest.raises(openai.APIStatusError) as refused:
        chat(client, **options)
    assert (refused.value.status_code, refused.value.param, refused.value.type) == (
        status,
        param,
        "invalid_request_error",
    )


@pytest.mark.parametrize(
    ("path", "body", "status"),
    [
        ("/chat/completions", b"{", 400),
        ("/chat/completions", b"[]", 400),
        ("/score", b"{}", 404),
        ("/completions", b" " * 2**25, 413),
    ],
    ids=range(4),
)
def test_malformed_requests_get_a_worded_error(job, path, body, status):
    response = httpx.post(job.result.url + path, content=body, trust_env=False)
    assert response.status_code == status and response.json()["error"]["message"]


@pytest.mark.parametrize("stream", [True, False])
def test_a_client_that_hangs_up_stops_its_generation(client, job, stream):
    before = job.log.read_text().count("hung up")
    if stream:
        with chat(client, stream=True, **ENDLESS) as pieces:
            next(pieces)
    else:
        with pytest.raises(openai.APITimeoutError):
            chat(client, timeout=1, **ENDLESS)
    wait_for(lambda: job.log.read_text().count("hung up") > before, 30)
    assert text(client).startswith("Team")
    generated = [int(line.split()[4]) for line in job.log.read_text().splitlines() if "hung up" in line]
    assert generated[-1] < 3000


def test_the_snippets_run_as_shown_whatever_the_text(job, tmp_path):
    code = snippets(job.result.model_copy(update={"example": 'It\'s "here" $(touch x) `y` \\ 包裹\n?'}))
    python = subprocess.run([sys.executable, "-c", code["Python"]], capture_output=True, text=True, check=True)
    (script := tmp_path / "snippet.sh").write_text(code["curl"])
    curl = subprocess.run(["bash", script], capture_output=True, text=True, check=True, cwd=tmp_path)
    assert json.loads(curl.stdout)["choices"][0]["message"]["content"] + "\n" == python.stdout != "\n"
    assert list(tmp_path.iterdir()) == [script]


def test_engines_listen_on_no_port_and_the_gateway_on_loopback(site):
    for each in site.active():
        assert listening_addresses(each.pid) == ["127.0.0.1"] * (each.kind == "gateway")


def test_a_killed_gateway_comes_back_on_its_port(site, client):
    [gateway] = [each for each in site.active() if each.kind == "gateway"]
    os.kill(gateway.pid, signal.SIGKILL)
    wait_for(lambda: any(each.kind == "gateway" and each.serving and each.id != gateway.id for each in site.active()))
    assert text(client).startswith("Team")


def test_a_name_passes_to_a_new_deployment_only_if_that_one_passes(manager, trained, base):
    folder = copy_models(trained, manager, "tuned", "merged")
    old = run(manager, DeploySpec(model="tuned", name="模型"))
    (folder / "model.safetensors").write_bytes((base / "model.safetensors").read_bytes())
    broken = run(manager, DeploySpec(model="merged", name="模型"))
    assert (broken.status, broken.state.verdict, broken.result.url) == ("failed", "fail", None)
    client = openai.OpenAI(base_url=old.result.url, api_key="unused", max_retries=0)
    assert text(client, model="模型").startswith("Team")

    routes.publish(
        manager.workspace, routes.Route(name="模型", job="deploy-99", socket="/dead/before/it/was/confirmed")
    )
    wait_for(lambda: routes.find(manager.workspace, "模型").job == old.id)

    new = run(manager, DeploySpec(model="tuned", name="模型"))
    wait_for(lambda: not manager.get(old.id).active)
    assert codes(old) == ["cancelled"] and text(client, model="模型").startswith("Team")
    engine = psutil.Process(new.pid).children()[0]
    manager.stop(new.id)
    assert is_gone(engine)
    wait_for(lambda: not manager.active())  # the gateway goes with the last deployment


def test_a_port_held_by_another_program_is_refused_with_a_free_one(manager, base):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(ProblemError) as refused:
        manager.submit(DeploySpec(model=str(base), port=(port := taken.getsockname()[1])))
    assert refused.value.problem.code == "port_in_use" and fix_of(refused.value.problem).port != port


def test_an_old_server_that_answers_in_the_new_ones_place_is_noticed():
    with (
        mock_server(openai_like()) as url,
        Client(url=f"{url}/v1", model="m") as client,
        pytest.raises(ProblemError) as refused,
    ):
        client.confirm("deploy-1")
    assert refused.value.problem.code == "port_in_use"
