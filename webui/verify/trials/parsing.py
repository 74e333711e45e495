"""Does a server hand over what the model writes in the fields where programs look: calls, reasoning and JSON?"""

import json
from typing import Any

from webui.core.problems import Problem, ProblemError, problem, warning
from webui.data.conversation import plain_call
from webui.data.reply_form import MAX_LABEL_CHARACTERS, ReplyForm
from webui.data.tokenize import thinking
from webui.serve.client import Client
from webui.serve.protocol.answer import Answer
from webui.serve.protocol.facts import EngineFacts
from webui.verify.reference import CERTAIN_LOGPROB, GENERAL_QUESTIONS, Exchange, Probe, Reference

_SPARE_TOKENS = 16
_QUOTED_CHARACTERS = 200
_COMPARED_CHARACTERS = 24
# No model would write this unless it were held to it.
_UNLIKELY_VALUE = {"schema_check": "obeyed"}
_UNLIKELY_REPLY_TOKENS = 48
# Most tokenizers spell these characters in a long run of bytes. Some decoders also tidy the spaces.
_HARD_TEXT = " a , b  𠮷饕餮龘🧿鱻麤𩸽齉爨🪼饕 ."
_JSON_TYPES = {dict: "object", list: "array", str: "string", bool: "boolean", int: "number", float: "number"}


def try_calls(client: Client, engine: EngineFacts | None, exchange: Exchange | None) -> Problem | None:
    """Asks for a row's calls plainly, streamed, and with `tool_choice` set, and expects them as the row has them."""
    if exchange is None or not _fits(exchange, engine):
        return warning("not_checked.calls")
    wanted = [plain_call(call) for call in exchange.answer["tool_calls"]]
    ways: dict[str, dict[str, Any]] = {"plain": {}, "streamed": {"stream": True}, "forced": {"tool_choice": "required"}}
    for way, options in ways.items():
        answer = _ask(client, exchange, **options)
        if answer.plain_calls == wanted:
            continue
        if way == "plain" and engine and not _still_writes(client, exchange):
            return warning("not_checked.calls_changed")
        is_left_as_text = not answer.calls and wanted[0]["name"] in answer.text
        lacks_later_calls = bool(answer.calls) and answer.plain_calls == wanted[: len(answer.calls)]
        # Behind a URL, other arguments may be the doing of rounding, and not of the server's parser.
        is_certain = engine is not None or is_left_as_text or lacks_later_calls or way != "plain"
        level = problem if is_certain and way != "forced" else warning
        return level(f"api_error.calls_{way}", got=_quoted(answer.plain_calls or answer.text), wanted=_quoted(wanted))
    return None


def try_schema(client: Client, engine: EngineFacts | None, exchange: Exchange | None) -> Problem | None:
    """Expects a schema to be enforced, and one that the model's own answer follows to leave that answer alone."""
    usable = exchange if exchange and _fits(exchange, engine) else None
    unlikely = _schema_of(_UNLIKELY_VALUE) | {
        "properties": {key: {"type": "string", "enum": [value]} for key, value in _UNLIKELY_VALUE.items()}
    }
    answer = client.answer(
        messages=usable.messages if usable else [{"role": "user", "content": "Reply in JSON."}],
        max_tokens=_UNLIKELY_REPLY_TOKENS + (len(usable.reply_ids) if usable else 0),  # its reasoning may come first
        temperature=0,
        response_format=_format(unlikely),
    )
    if answer.reasoning and answer.finish_reason == "length":
        return warning("not_checked.schema")
    if _parsed(answer.text) != _UNLIKELY_VALUE:
        level = problem if engine else warning
        return level("api_error.schema_ignored", got=_quoted(answer.text))

    if usable is None:
        return None
    wanted = json.loads(usable.answer["content"])
    if not isinstance(wanted, dict):  # OpenAI's API takes no other schema
        return None
    constrained = _ask(client, usable, response_format=_format(_schema_of(wanted)))
    if _parsed(constrained.text) != wanted and _parsed(_ask(client, usable).text) == wanted:
        return warning("api_error.schema_changes", got=_quoted(constrained.text), wanted=_quoted(wanted))
    return None


def try_reply_form(client: Client, form: ReplyForm, reference: Reference | None) -> Problem | None:
    """Expects a plain request to be answered in the model's form, whatever it asks, and a label to be left as it is."""

    def ask(messages: list[dict[str, Any]], **fields: Any) -> Answer:
        max_tokens = MAX_LABEL_CHARACTERS if form.labels else _UNLIKELY_REPLY_TOKENS
        return client.answer(messages=messages, max_tokens=max_tokens, temperature=0, **fields)

    stray = ask([{"role": "user", "content": GENERAL_QUESTIONS[0]}], response_format=None)
    if stray.reasoning and stray.finish_reason == "length":
        return warning("not_checked.schema")
    text = stray.text.strip()
    if not (text in form.labels if form.labels else text.startswith("{")):
        return problem("api_error.form_ignored", got=_quoted(text))

    probes = [probe for probe in reference.probes if not probe.has_images] if reference else []
    for probe in [probe for probe in probes if thinking.answer_in(probe.reply).strip() in form.labels][:1]:
        free = ask(probe.messages).text.strip()
        held = ask(probe.messages, response_format=None).text.strip()
        if free in form.labels and held != free:
            return warning("api_error.form_changes", got=_quoted(held), wanted=_quoted(free))
    return None


def try_spelling(client: Client, engine: EngineFacts) -> Problem | None:
    """Holds the model to a text that is hard to decode piece by piece, and expects a stream to deliver just that."""
    messages = [{"role": "user", "content": "Reply in JSON."}]
    written = json.dumps({"text": _HARD_TEXT}, ensure_ascii=False)
    max_tokens = len(written.encode()) + _SPARE_TOKENS  # the model may choose a token for each byte
    is_in_vocabulary = client.detokenize(client.encode(written)).strip() == written
    if not is_in_vocabulary or len(client.tokenize(messages, None)) + max_tokens > engine.context:
        return warning("not_checked.spelling")
    schema = _schema_of({"text": ""}) | {"properties": {"text": {"type": "string", "enum": [_HARD_TEXT]}}}
    try:
        answer = client.answer(
            stream=True, messages=messages, max_tokens=max_tokens, temperature=0, response_format=_format(schema)
        )
    except ProblemError:  # as when the engine has no grammars for this tokenizer
        return warning("not_checked.spelling")
    if _parsed(answer.text) == {"text": _HARD_TEXT}:
        return None
    if answer.finish_reason != "stop" or not answer.text.lstrip().startswith("{"):
        return warning("not_checked.spelling")
    return problem("api_error.garbled", got=answer.text[:_QUOTED_CHARACTERS], wanted=written)


def probe_with_reasoning(reference: Reference) -> Probe | None:
    thoughtful = [probe for probe in reference.probes if probe.reply.startswith(thinking.THINK.open)]
    return min(thoughtful, key=lambda probe: (probe.has_images, not probe.stopped, probe.length), default=None)


def try_reasoning(client: Client, engine: EngineFacts | None, probe: Probe) -> Problem | None:
    """Expects the reasoning to stay out of the answer, streamed and not."""
    reasoning, _, _ = probe.reply.removeprefix(thinking.THINK.open).partition(thinking.THINK.close)
    beginning = _without_spaces(reasoning)[:_COMPARED_CHARACTERS]
    request = {"messages": probe.messages, "tools": probe.tools, "max_tokens": len(probe.reply_ids)}
    for stream in (False, True):
        answer = client.answer(stream, **request, temperature=0)
        has_tags = thinking.THINK.open in answer.text or thinking.THINK.close in answer.text
        has_reasoning = not answer.reasoning and beginning in _without_spaces(answer.text)
        if has_tags or has_reasoning:
            # Where the template knows nothing of reasoning, the tags are words of the answer, as the rows had them.
            level = problem if engine and engine.thinks else warning
            return level("api_error.reasoning_in_answer", got=_quoted(answer.text))
    return None


def _fits(exchange: Exchange, engine: EngineFacts | None) -> bool:
    return (
        engine is None or len(exchange.prompt_ids) + _token_limit(exchange) + _UNLIKELY_REPLY_TOKENS <= engine.context
    )


def _token_limit(exchange: Exchange) -> int:
    return 2 * len(exchange.reply_ids) + _SPARE_TOKENS


def _ask(client: Client, exchange: Exchange, **options: Any) -> Answer:
    limit = _token_limit(exchange)
    return client.answer(messages=exchange.messages, tools=exchange.tools, max_tokens=limit, temperature=0, **options)


def _still_writes(client: Client, exchange: Exchange) -> bool:
    """Returns whether the served weights are sure to write the row's answer. Then the server is at fault."""
    scores = client.score(exchange.prompt_ids, exchange.reply_ids, [[token] for token in exchange.reply_ids])
    return all(logprob > CERTAIN_LOGPROB for [logprob] in scores)


def _schema_of(value: Any) -> dict[str, Any]:
    """Returns the schema that a program would write for values like this one."""
    schema: dict[str, Any] = {"type": _JSON_TYPES.get(type(value), "null")}
    if isinstance(value, dict):
        schema["properties"] = {key: _schema_of(item) for key, item in value.items()}
        schema["required"] = list(value)
        schema["additionalProperties"] = False
    elif isinstance(value, list) and value:
        distinct = {json.dumps(item_schema): item_schema for item_schema in map(_schema_of, value)}
        schema["items"] = {"anyOf": list(distinct.values())}
    return schema


def _format(schema: dict[str, Any]) -> dict[str, Any]:
    return {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}}


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return None


def _quoted(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)[:_QUOTED_CHARACTERS]


def _without_spaces(text: str) -> str:
    return "".join(text.split())
