"""The smoke chat with a model that thinks before it answers."""

import json

import pytest

from tests.support import mock_server
from webui.core.verdicts import Report
from webui.serve.client import Client
from webui.verify.smoke import smoke_chat


def thinker(thinking_tokens, answer, field):
    """A server whose model reasons for so many tokens, and then answers."""

    def respond(method, path, body):
        asked = json.loads(body)
        is_cut = asked["max_tokens"] <= thinking_tokens
        said = {field: "hm " * min(asked["max_tokens"], thinking_tokens), "content": None if is_cut else answer}
        choice = {"message": said, "delta": said, "finish_reason": "length" if is_cut else "stop"}
        reply = json.dumps({"choices": [choice]})
        return 200, {}, (f"data: {reply}\n\ndata: [DONE]\n\n" if asked.get("stream") else reply).encode()

    return respond


@pytest.mark.parametrize("field", ["reasoning_content", "reasoning"])
@pytest.mark.parametrize(
    ("thinking_tokens", "answer", "found"),
    [
        (20, "Paris", None),
        (900, "Paris", None),
        (9000, "Paris", ("warning", "not_checked.stopping")),
        (20, "", ("error", "api_error.only_reasoning")),
        (900, "", ("error", "api_error.only_reasoning")),
    ],
)
def test_a_model_gets_room_to_think_and_must_then_answer(field, thinking_tokens, answer, found):
    with mock_server(thinker(thinking_tokens, answer, field)) as url, Client(url=url, model="m") as client:
        problem = smoke_chat(client, None, Report())
    if found is None:
        assert problem is None
    else:
        assert ("warning" if problem.warning else "error", problem.key) == found
