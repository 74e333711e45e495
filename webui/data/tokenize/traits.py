"""The kinds of row that a model or a server can get wrong, while it gets all others right."""

import unicodedata
from collections import Counter
from functools import cache

from webui.data.conversation import Conversation, Message, plain_call
from webui.data.scorers.valid_json import is_json
from webui.data.tokenize.chat_format import ChatFormat

TOOL_CALL = "tool_call"
PARALLEL_CALLS = "parallel_calls"
SPACED_ARGUMENT = "spaced_argument"  # a call with a text that begins or ends with white space
REASONING = "reasoning"
JSON = "json"
TURNS = "turns"
IMAGES = "images"
ADDED_TOKENS = "added_tokens"
LONG = "long"  # only the longest rows have it, so whoever compares them adds it
SCRIPT = "script:"  # with Unicode's name after it, as in "script:CJK". Latin is left out.

_MIN_LETTERS = 3  # of a script, so that a lone µ is no Greek
_SAMPLED_CHARACTERS = 2000


def answer_traits(answer: Message) -> set[str]:
    traits = set()
    if calls := answer.get("tool_calls"):
        traits.add(TOOL_CALL if len(calls) == 1 else PARALLEL_CALLS)
        if any(_has_spaced_argument(plain_call(call)["arguments"]) for call in calls):
            traits.add(SPACED_ARGUMENT)
    if answer.get("reasoning_content"):
        traits.add(REASONING)
    if answer["content"].startswith(("{", "[")) and is_json(answer["content"]):
        traits.add(JSON)
    return traits


def _has_spaced_argument(arguments: object) -> bool:
    values = arguments.values() if isinstance(arguments, dict) else ()
    return any(isinstance(value, str) and value != value.strip() for value in values)


def text_traits(row: Conversation, chat: ChatFormat) -> set[str]:
    """Returns the traits that belong to the whole row, and not to one of its answers."""
    texts = row.texts
    traits = {SCRIPT + script for script in _scripts(texts)}
    if sum(message["role"] == "assistant" for message in row.messages) > 1:
        traits.add(TURNS)
    if row.images:
        traits.add(IMAGES)
    if any(map(chat.has_added_word, texts)):
        traits.add(ADDED_TOKENS)
    return traits


def row_traits(row: Conversation, chat: ChatFormat) -> set[str]:
    traits = text_traits(row, chat)
    for turn in row.trained_turns():
        traits |= answer_traits(row.messages[turn])
    return traits


def _scripts(texts: list[str]) -> list[str]:
    letters = Counter[str]()
    for text in texts:
        if not text.isascii():
            letters.update(map(_script_of, set(text[:_SAMPLED_CHARACTERS])))
    return [script for script, count in letters.items() if script not in ("", "LATIN") and count >= _MIN_LETTERS]


@cache
def _script_of(character: str) -> str:
    return unicodedata.name(character, "").partition(" ")[0] if character.isalpha() else ""
