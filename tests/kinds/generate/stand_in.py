"""A teacher at a URL, whose replies a test decides."""

import json
from contextlib import contextmanager

from tests.support import mock_server


def said(text, finish_reason="stop", logprob=None, **message):
    logprobs = None if logprob is None else {"content": [{"token": text, "logprob": logprob}]}
    choice = {"message": {"content": text, **message}, "finish_reason": finish_reason, "logprobs": logprobs}
    usage = {"prompt_tokens": 20, "completion_tokens": 5}
    return 200, {}, json.dumps({"choices": [choice], "usage": usage}).encode()


def failure(status, message="No.", **headers):
    return status, {"retry-after-ms": "1"} | headers, json.dumps({"error": {"message": message}}).encode()


@contextmanager
def teacher_at_url(reply):
    """Serves `reply(last message's text, request)`, and yields the URL with the list of requests."""
    requests = []

    def answer(method, path, body):
        if method == "GET":
            return 200, {}, b'{"data": [{"id": "big-teacher"}]}'
        request = json.loads(body)
        requests.append(request)
        return reply(request["messages"][-1]["content"], request)

    with mock_server(answer) as url:
        yield f"{url}/v1", requests


def texts_file(folder, texts, name="texts.jsonl"):
    file = folder / name
    file.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    return str(file)


def written(job):
    """Returns each question of the job's output with its answer and its origin."""
    with open(job.state.output, encoding="utf-8") as lines:  # noqa: PTH123
        rows = [json.loads(line) for line in lines]
    return [(row["messages"][-2]["content"], row["messages"][-1]["content"], row.get("labelled_by")) for row in rows]
