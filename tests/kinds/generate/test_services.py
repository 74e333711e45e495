"""Teachers and judges as the hosted services behave. Each refusal is worded as its service words it."""

import json

import pytest

from tests.kinds.evaluate.test_comparisons import evaluated, question_in
from tests.kinds.generate.stand_in import failure, said, teacher_at_url, texts_file, written
from tests.support import run
from webui.core.problems import ProblemError
from webui.core.workspace import Workspace
from webui.evaluation.asking import Replier
from webui.kinds.generate.spec import GenerateSpec
from webui.serve.http import sse_event
from webui.serve.remote import RemoteModel
from webui.system.server_keys import SERVER_KEYS_FILE, save_server_key, server_key


def ask(model, text="Hi", **fields):
    return Replier(model).answer([{"role": "user", "content": text}], 8, **fields)


def claude(_, request):
    return failure(400, "`temperature` is deprecated for this model.") if "temperature" in request else said("yes")


def streamed(*deltas, finish_reason="stop"):
    chunks = [{"choices": [{"delta": delta}]} for delta in deltas]
    chunks.append({"choices": [{"delta": {}, "finish_reason": finish_reason}]})
    return 200, {}, "".join(map(sse_event, chunks)).encode()


def dashscope(_, request):
    if not request.get("stream"):
        return failure(400, "parameter.enable_thinking must be set to false for non-streaming calls")
    return streamed({"reasoning_content": "Hm."}, {"content": "y"}, {"content": "es"})


def openai_reasoning(_, request):
    if "max_tokens" in request:
        return failure(
            400, "Unsupported parameter: 'max_tokens' is not supported. Use 'max_completion_tokens' instead."
        )
    if request["max_completion_tokens"] < 500:
        return failure(400, "Could not finish the message because max_tokens or model output limit was reached.")
    return said("yes")


@pytest.mark.parametrize("service", [claude, dashscope, openai_reasoning])
def test_a_service_is_asked_as_it_demands_and_not_refused_twice(service):
    with teacher_at_url(service) as (url, requests), RemoteModel(url, None, None) as model:
        replier = Replier(model)
        for _ in range(2):
            requests.clear()
            assert replier.answer([{"role": "user", "content": "Hi"}], 8).text == "yes"
    assert len(requests) == 1


def test_a_stream_that_breaks_off_is_no_reply():
    def service(text, request):
        return streamed({"content": "ye"}, finish_reason=None) if request.get("stream") else dashscope(text, request)

    with teacher_at_url(service) as (url, _), RemoteModel(url, None, None) as model, pytest.raises(ProblemError):
        ask(model)


@pytest.mark.parametrize("in_choice", [False, True])
def test_an_error_inside_a_200_is_tried_again_or_reported_by_its_own_status(in_choice):
    codes = iter([502, None, 402])

    def openrouter(*_):
        code = next(codes)
        body = {"error": {"code": code, "message": "Out of credits" if code == 402 else "Provider is down"}}
        return (200, {}, json.dumps({"choices": [body]} if in_choice else body).encode()) if code else said("yes")

    with teacher_at_url(openrouter) as (url, _), RemoteModel(url, None, None) as model:
        assert ask(model).text == "yes"
        with pytest.raises(ProblemError, match=r"402.*Out of credits"):
            ask(model)


def test_a_refusal_that_quotes_a_row_turns_nothing_off_for_the_other_rows():
    def service(text, request):
        if "logprobs" in text:
            return failure(400, f"Invalid prompt: {text}")
        return said("yes", logprob=-0.1 if request.get("logprobs") else None)

    with teacher_at_url(service) as (url, _), RemoteModel(url, None, None) as model:
        with pytest.raises(ProblemError):
            ask(model, "What are logprobs?", logprobs=True)
        assert ask(model, logprobs=True).logprobs


def test_a_row_that_azure_filters_counts_as_wrong_and_the_evaluation_goes_on(manager, tmp_path):
    def azure(request):
        if question_in(request) == "2":
            return 400, {"message": "The response was filtered.", "param": "prompt", "code": "content_filter"}
        return {"content": "a"}

    job = evaluated(manager, tmp_path, [(str(number), "a") for number in range(4)], azure)
    assert (job.status, job.state.metrics["score"]) == ("succeeded", 0.75)
    assert [problem.params["count"] for problem in job.state.problems if problem.key == "api_error.filtered"] == [1]


def test_max_tokens_gives_a_labelling_teacher_room_to_think(manager, tmp_path):
    def thinker(_, request):
        return said("spam") if request["max_tokens"] > 5000 else said("", "length")

    with teacher_at_url(thinker) as (url, _):
        data = texts_file(tmp_path, ["Buy now"])
        job = run(manager, GenerateSpec(teacher=url, data=data, name="out", labels="spam,ham", max_tokens=6000))
    assert [answer for _, answer, _ in written(job)] == ["spam"]


def test_a_saved_key_goes_to_its_own_server_alone(tmp_path, monkeypatch):
    workspace = Workspace(tmp_path)
    save_server_key("https://Teacher.example/v1", "saved", workspace)
    others = ["http://teacher.example/v1", "https://teacher.example:8/v1", "https://teacher.example.org/v1"]
    assert [server_key(url, "SOME_KEY", workspace) for url in others] == [None] * 3
    monkeypatch.setenv("SOME_KEY", "general")
    assert server_key("https://teacher.example/other/v1", "SOME_KEY", workspace) == "saved"
    assert (tmp_path / SERVER_KEYS_FILE).stat().st_mode & 0o077 == 0
    save_server_key("https://teacher.example", "", workspace)
    assert server_key("https://teacher.example/v1", "SOME_KEY", workspace) == "general"
