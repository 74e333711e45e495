"""What the trained model did on some of its rows: the standard that every later artefact is held to."""

import math
from itertools import zip_longest
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import AliasChoices, BaseModel, Field, ValidationError

from webui.core.problems import error
from webui.core.workspace import FORMAT, Workspace, read_json
from webui.data.conversation import Conversation, images_of
from webui.models import reference_files
from webui.models.folder import read_stored

# Pre-tokenizers differ on runs of spaces and digits, contractions, and other scripts.
SPELLING_TEST = "x  1 2024-12345678 I'LL don't\n\n\n\t(a+=b);\r\n naïve नमस्ते 包裹。 🙂"
# Programs send system prompts and earlier turns, whether or not the data had any.
CONVERSATION_TEST = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Hi"},
    {"role": "assistant", "content": "Hello"},
    {"role": "user", "content": "Go on"},
]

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

CERTAIN_LOGPROB = math.log(0.5)  # a token that is likelier is sure to be the greedy choice

_DATE_TOKENS = 3  # by which one day's date may be longer than another's
_NEUTRAL_SAMPLING = {"do_sample": False, "temperature": 1, "top_p": 1, "top_k": 50, "repetition_penalty": 1}


def sampling_defaults(generation_config: Path) -> dict[str, Any]:
    """Returns the file's sampling settings that differ from transformers' defaults."""
    config = read_json(generation_config)
    return {key: config[key] for key, neutral in _NEUTRAL_SAMPLING.items() if config.get(key) not in (None, neutral)}


class Passage(BaseModel):
    """An answer, with what the tuned model and the base thought likely at each of its positions."""

    prompt_ids: list[int]
    reply_ids: list[int]
    top_ids: list[list[int]]  # the tuned model's five likeliest tokens at each position of the reply
    tuned: list[list[float]]  # the tuned model's log-probabilities of `top_ids`
    base: list[list[float]]  # the base's
    traits: list[str] = []  # as `data/tokenize/traits.py` names them

    @property
    def length(self) -> int:
        return len(self.prompt_ids) + len(self.reply_ids)


class Probe(Passage):
    """A question with the tuned model's greedy reply, which can also be asked through the chat API."""

    messages: list[dict[str, Any]]
    tools: list[Any] | None = None
    reply: str
    stopped: bool  # by itself
    should_stop: bool  # its row's own answer would have ended well within the tokens allowed
    base_reply: str
    top_texts: list[list[str | None]]  # for servers that give no ids; None where the text names no single token
    special_words: list[str] = []  # the special tokens that both the reply and its row's answer have

    @property
    def has_images(self) -> bool:
        return bool(images_of(self.messages))


class Exchange(BaseModel):
    """A row that the tuned model answers word for word, so that it is known what a server must make of the reply."""

    messages: list[dict[str, Any]]
    tools: list[Any] | None
    answer: dict[str, Any]  # the row's own
    prompt_ids: list[int]
    reply_ids: list[int]


QuestionT = TypeVar("QuestionT", Probe, Exchange)


class Sensitivity(BaseModel):
    """The drift, in nats, that a relative error of 1 would cause in this model if drift grew in proportion."""

    activations: float  # an error in each layer's output
    weights: float


class Reference(BaseModel):
    format: int = FORMAT
    source: Literal["training", "disk"]
    base: str
    system: str | None = None  # the system prompt that the model's template was given
    precision: str
    noise: float  # root mean square between two sound ways of computing the same log-probabilities
    end_of_turn: int
    dated: bool  # the template writes today's date into the prompt
    config: dict[str, Any]  # the base's config.json
    fingerprint: dict[str, list[float]]  # of the base's weights
    sampling: dict[str, Any]  # the defaults that a request without settings gets
    spare_tokens: int  # those of the tokenizer that have no embedding; some sound models have a few
    probes: list[Probe]
    passages: list[Passage] = []  # the rows' own answers, for when the probes leave the verdict in doubt
    exchanges: dict[str, Exchange | None] = {}  # by trait. None if the model answers no such row word for word.
    sensitivity: Sensitivity | None = None
    seen: str | None = None  # the questions that it was trained on, as `seen.py` writes them
    spelling: list[int] = []  # the tokens of SPELLING_TEST
    conversation: list[int] = []  # those of CONVERSATION_TEST, if the template takes it
    # Whether the base was quantized in training.
    quantized: bool = Field(False, validation_alias=AliasChoices("quantized", "quantised"))

    @property
    def has_images(self) -> bool:
        return any(probe.has_images for probe in self.probes)

    def with_probes(self, probes: list[Probe]) -> "Reference":
        return self.model_copy(update={"probes": probes})

    def for_bare_client(self, system: str | None) -> "Reference":
        """Returns the questions as a client asks them that relies on the server for this system prompt.

        A question that was recorded without any can't be asked so, and is left out.
        """
        if system is None:
            return self

        def asked(question: QuestionT | None) -> QuestionT | None:
            if question is None or question.messages[0]["role"] != "system":
                return None
            opening, *turns = question.messages
            return question.model_copy(update={"messages": turns}) if opening["content"] == system else question

        probes = [probe for probe in map(asked, self.probes) if probe] or self.probes
        exchanges = {trait: asked(exchange) for trait, exchange in self.exchanges.items()}
        return self.model_copy(update={"probes": probes, "exchanges": exchanges, "system": None})

    def within(self, context: int) -> "Reference":
        """Returns the part that fits an engine's context. At least one probe is kept."""
        probes = [probe for probe in self.probes if probe.length <= context] or self.probes[:1]
        passages = [passage for passage in self.passages if passage.length <= context]
        return self.model_copy(update={"probes": probes, "passages": passages})

    def date_explains(self, extra_tokens: int) -> bool:
        """Returns whether another day's date could make a prompt so much longer, or shorter if that is negative."""
        return self.dated and abs(extra_tokens) <= _DATE_TOKENS


def parse_reference(file: Path) -> Reference:
    try:
        return Reference.model_validate(read_stored(file))
    except ValidationError as cause:
        raise error("damaged_file.json", path=file, cause=cause.errors()[0]["msg"]) from cause


def read_reference(model: Path, workspace: Workspace) -> Reference | None:
    file = reference_files.find(model, workspace)
    return parse_reference(file) if file else None


def keep_reference(reference: Reference, folder: Path, workspace: Workspace) -> None:
    reference_files.keep(reference.model_dump_json(), folder, workspace)


def probe_rows(folders: list[Path], workspace: Workspace) -> list[Conversation]:
    """Returns the text probes of these folders' references, one from each in turn, as rows to record another from."""
    references = [read_reference(folder, workspace) for folder in folders]
    probe_lists = [reference.probes for reference in references if reference]
    rows = []
    for one_from_each in zip_longest(*probe_lists):
        for probe in one_from_each:
            if probe and not probe.has_images:
                messages = [*probe.messages, {"role": "assistant", "content": probe.reply}]
                rows.append(Conversation(messages, probe.tools))
    return rows
