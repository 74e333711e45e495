"""What the trained model did on a few probes: the standard that every later artefact is held to."""

from itertools import zip_longest
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from webui.core.problems import error
from webui.core.workspace import FORMAT, read_json
from webui.data.layouts import Conversation, images_of
from webui.models.folder import REFERENCE, read_stored

# Pre-tokenizers part company on runs of spaces and digits, contractions, and other scripts.
SPELLING_TEST = "x  1 2024-12345678 I'LL don't\n\n\n\t(a+=b);\r\n naïve नमस्ते 包裹。 🙂"

# For a model whose data is not known.
GENERAL_QUESTIONS = (
    "What is the capital of France? Answer in one word.",
    "Who are you?",
    "What is 17 plus 25?",
    "用一句话介绍你自己。",
    "My order arrived late and the box was damaged. What should I do?",
    "Write one sentence about the sea.",
)
IMAGE_QUESTION = "What colour is the shape?"


def sampling_defaults(generation_config: Path) -> dict[str, Any]:
    config = read_json(generation_config)
    neutral = {"do_sample": False, "temperature": 1, "top_p": 1, "top_k": 50, "repetition_penalty": 1}
    return {key: config[key] for key, value in neutral.items() if config.get(key) not in (None, value)}


class Probe(BaseModel):
    messages: list[dict[str, Any]]
    tools: list[Any] | None = None
    prompt_ids: list[int]
    reply_ids: list[int]  # greedy
    reply: str
    stopped: bool  # by itself
    should_stop: bool  # its row's own answer would have ended well within the tokens allowed
    base_reply: str
    top_ids: list[list[int]]  # the tuned model's five likeliest tokens at each position of the reply
    top_texts: list[list[str | None]]  # for servers that give no ids; None where the text names no single token
    tuned: list[list[float]]  # their log-probabilities
    base: list[list[float]]

    @property
    def has_images(self) -> bool:
        return bool(images_of(self.messages))


class Reference(BaseModel):
    format: int = FORMAT
    source: Literal["training", "disk"]
    base: str
    precision: str
    noise: float  # root mean square between two sound ways of computing the same log-probabilities
    end_of_turn: int
    dated: bool  # the template writes today's date into the prompt
    config: dict[str, Any]  # the base's config.json
    fingerprint: dict[str, list[float]]  # of the base's weights
    sampling: dict[str, Any]  # the defaults that a request without settings gets
    spare_tokens: int  # those of the tokenizer that have no embedding; some sound models have a few
    probes: list[Probe]
    spelling: list[int] = []  # the tokens of SPELLING_TEST
    quantised: bool = False  # the base, in training


def read_reference(folder: Path) -> Reference | None:
    if not (folder / REFERENCE).exists():
        return None
    try:
        return Reference.model_validate(read_stored(folder / REFERENCE))
    except ValidationError as cause:
        raise error("damaged_file.json", path=folder / REFERENCE, cause=cause.errors()[0]["msg"]) from cause


def probe_rows(folders: list[Path]) -> list[Conversation]:
    """Their references' questions in turn, as rows to record another reference from."""
    lists = [found.probes for found in map(read_reference, folders) if found]
    probes = [each for turn in zip_longest(*lists) for each in turn if each and not each.has_images]
    return [Conversation([*each.messages, {"role": "assistant", "content": each.reply}], each.tools) for each in probes]
