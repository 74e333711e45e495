"""Greedy replies to questions, from a model in memory."""

from webui.data.tokenize.chat_format import ChatFormat
from webui.generation.engine import GenerationEngine
from webui.generation.request import Request
from webui.verify.recording.probes import Question


def greedy_replies(
    engine: GenerationEngine, chat: ChatFormat, questions: list[Question], limits: list[int]
) -> list[Request]:
    """Returns each question's finished request, with its log-probabilities. `limits` are in tokens of the reply."""
    requests = [
        Request(question.ids, limit, chat.stop_ids, top_logprobs=0, images=question.images)
        for question, limit in zip(questions, limits, strict=True)
    ]
    engine.complete(requests)
    return requests
