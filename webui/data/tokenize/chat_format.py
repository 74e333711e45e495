"""The one way to turn a conversation into tokens. Training, the reference and the built-in engine all use it."""

import json
import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from os.path import commonprefix
from typing import Any, NamedTuple

from jinja2 import TemplateError

from webui.core.problems import error
from webui.data import images
from webui.data.conversation import IMAGE_MARK, Conversation, Message, images_of
from webui.data.records import BadRow
from webui.data.tokenize import thinking
from webui.data.tokenize.omissions import find_omissions

IGNORED = -100  # the label of a token that carries no loss
Inputs = dict[str, Any]  # a processor's tensors for one prompt
_MARK_TOKENS = 16  # more than any opening of the reasoning takes
_PROBE = "Zq7"  # text that no template writes itself, so that it can be found in the output
_UNFINISHED_TAG = re.compile(r"<[^<>]*$")

_DEFAULT_TEMPLATE = (
    "{% for message in messages %}{{ message['role'] | capitalize }}:\n{{ message['content'] }}"
    "{% if message['role'] == 'assistant' %}{{ eos_token }}{% endif %}{{ '\\n\\n' }}{% endfor %}"
    "{% if add_generation_prompt %}{{ 'Assistant:\\n' }}{% endif %}"
)


def default_template(tokenizer: Any) -> str:
    """Returns a template for a model without one. It has only plain words and tokens that the model already knows."""
    adds_bos = tokenizer.bos_token_id is not None and tokenizer("a")["input_ids"][0] == tokenizer.bos_token_id
    return ("{{ bos_token }}" if adds_bos else "") + _DEFAULT_TEMPLATE


def _plain_backend(tokenizer: Any) -> Any:
    """Returns the tokenizer's part in Rust, if that alone gives its ids. It is twice as fast without the offsets."""
    if not getattr(tokenizer, "is_fast", False) or not type(tokenizer).__module__.startswith("transformers."):
        return None
    text = f" {_PROBE}  1 包\n{tokenizer.eos_token} a"
    ids = tokenizer(text, add_special_tokens=False)["input_ids"]  # this also ends any truncation that its file asks for
    [encoding] = tokenizer.backend_tokenizer.encode_batch_fast([text], add_special_tokens=False)
    return tokenizer.backend_tokenizer if encoding.ids == ids else None


def _for_template(message: Message, arguments_as_text: bool, content_as_parts: bool) -> Message:
    """Returns the message in the form that a chat template expects."""
    if reasoning := message.get("reasoning_content"):  # templates disagree on what it is called
        message = message | {"reasoning": reasoning, "thinking": reasoning}
    content = message.get("content")
    if isinstance(content, list):
        message = message | {"content": [{"type": "image"} if "image_url" in part else part for part in content]}
    elif content_as_parts:
        message = message | {"content": [{"type": "text", "text": content or ""}]}
    if calls := message.get("tool_calls"):
        message = message | {"tool_calls": [_call_for_template(call, arguments_as_text) for call in calls]}
    return message


def _call_for_template(call: dict[str, Any], arguments_as_text: bool) -> dict[str, Any]:
    arguments: Any = call["function"].get("arguments") or {}
    with suppress(ValueError, TypeError):  # clients send the arguments as JSON text, and files as text or parsed
        arguments = json.loads(arguments)
    if arguments_as_text:
        arguments = json.dumps(arguments, ensure_ascii=False)
    return call | {"function": call["function"] | {"arguments": arguments}}


def common_prefix(*sequences: Any) -> Any:
    """Returns the longest common prefix of some strings, or of some lists."""
    return commonprefix(sequences)  # noqa: RUF071 (they are not paths)


def _continuation(history: str, prompt: str, finished: str, answer: Message, marks: thinking.Marks) -> str:
    """Returns the text that should follow `prompt`, where the finished conversation does not begin with it.

    All three are rendered: `history` is the earlier turns, `prompt` adds the generation prompt to them, and `finished`
    adds the answer.
    """
    prefix = common_prefix(prompt, finished)
    differ_only_in_last_turn = len(prefix) >= len(common_prefix(history, prompt))
    if differ_only_in_last_turn:
        prefix = _UNFINISHED_TAG.sub("", prefix)
        text = finished[len(prefix) :]
    else:
        text = answer["content"]
    if marks.is_open_after(prompt) and marks.close not in text:
        return answer.get("reasoning_content", "") + marks.close + text
    if marks.is_closed_after(prompt) and marks.close in text:  # thinking is off, so only the answer can follow
        _, _, after_reasoning = text.partition(marks.close)
        return after_reasoning.lstrip("\n")
    return text


@dataclass(frozen=True)
class ImagePrompt:
    """A prompt with images, from which the processor makes its tensors again when they are needed."""

    text: str
    images: list[str]
    tokens: int


@dataclass
class Example:
    ids: list[int]
    labels: list[int]
    image_prompt: ImagePrompt | None = None
    is_bad: bool = False  # for KTO
    omissions: frozenset[str] = frozenset()  # what the template left out, as `find_omissions` names it

    def cut(self, length: int) -> "Example":
        """Returns the first `length` tokens. An image can't be cut: its tokens must match its patches in number."""
        if self.image_prompt and length <= self.image_prompt.tokens:
            raise BadRow("image_cut", limit=length, tokens=self.image_prompt.tokens)
        return replace(self, ids=self.ids[:length], labels=self.labels[:length])

    @property
    def has_loss(self) -> bool:
        return any(label != IGNORED for label in reversed(self.labels[1:]))  # answers come last

    @property
    def answer_start(self) -> int:
        """The position of the first trained token."""
        return next(position for position, label in enumerate(self.labels) if label != IGNORED)


class _Turn(NamedTuple):
    """The tokens of the prompt that a server would build for an answer, and the answer's own."""

    prompt: list[int]
    answer: list[int]
    omissions: frozenset[str]


class ChatFormat:
    """A model's tokenizer and chat template, and what trying the template shows about it."""

    def __init__(self, tokenizer: Any, stop_ids: Collection[int], processor: Any = None) -> None:
        self.tokenizer = tokenizer
        self.processor = processor
        self.backend = _plain_backend(tokenizer) if processor is None else None  # a processor changes its settings
        self.marks = thinking.marks_of(str(tokenizer.chat_template))
        self._content_as_parts = False
        with suppress(TemplateError, TypeError):  # some vision models' templates take lists of parts only
            self._content_as_parts = _PROBE not in self.render([{"role": "user", "content": _PROBE}])
        self.special_tokens = {
            id_: token.content for id_, token in tokenizer.added_tokens_decoder.items() if token.special
        }
        self.end_of_turn = self._find_end_of_turn(stop_ids)
        self.stop_ids = sorted({*stop_ids, self.end_of_turn})

    def _find_end_of_turn(self, stop_ids: Collection[int]) -> int:
        """Returns the special token that follows an answer."""
        question = {"role": "user", "content": "Hi"}
        answer = {"role": "assistant", "content": f"{_PROBE}answer"}
        attempts = (
            ([question, answer], stop_ids),
            ([question, answer], self.special_tokens),
            ([question, answer, question], stop_ids),  # some templates end no turn, and stop at the next role's token
        )
        for messages, accepted in attempts:
            _, written_answer, rest = self.render(messages).partition(answer["content"])
            if not written_answer:
                raise error("model_unsupported.template")
            for id_ in self.encode(rest):
                if id_ in accepted:
                    return id_
        if self.tokenizer.eos_token_id is None:
            raise error("never_stops.no_token")
        return self.tokenizer.eos_token_id

    @property
    def is_dated(self) -> bool:
        """Returns whether the template writes today's date."""
        return "strftime_now" in str(self.tokenizer.chat_template)

    @cached_property
    def _special_pattern(self) -> re.Pattern[str]:
        any_token = "|".join(map(re.escape, self.special_tokens.values()))
        return re.compile(any_token or "(?!)")  # the second matches nothing

    def special_text(self, row: Conversation) -> str | None:
        """Returns the first special token that the row's text spells out. Servers too read such text as the token."""
        for text in row.texts:
            if row.images:
                text = text.replace(IMAGE_MARK, "")
            if found := self._special_pattern.search(text):
                return found.group()
        return None

    def special_words(self, text: str) -> set[str]:
        """Returns the special tokens in a text that neither the template nor the tokenizer has a use for.

        In an answer, those are words like any other. But every server drops special tokens from its replies.
        """
        found = set(self._special_pattern.findall(text))
        if not found:
            return found
        with_a_role = [token for token in self.tokenizer.special_tokens_map.values() if isinstance(token, str)]
        stop_tokens = self.tokenizer.convert_ids_to_tokens(self.stop_ids)
        unused = found - {*with_a_role, *stop_tokens}
        return {token for token in unused if token not in str(self.tokenizer.chat_template)}

    @cached_property
    def _added_words(self) -> set[str]:
        """The tokens that were added to the vocabulary, other than the template's own and runs of white space."""
        template = str(self.tokenizer.chat_template)
        return {token for token in self.tokenizer.get_added_vocab() if token.strip() and token not in template}

    @cached_property
    def _added_word_starts(self) -> set[str]:
        return {token[0] for token in self._added_words}

    def has_added_word(self, text: str) -> bool:
        # A tokenizer may have thousands, but nearly all begin alike.
        could_have_one = any(start in text for start in self._added_word_starts)
        return could_have_one and any(token in text for token in self._added_words)

    def without_control_tokens(self, text: str) -> str:
        return self._special_pattern.sub("", text)

    @cached_property
    def writes_reasoning(self) -> bool:
        """Returns whether an answer's `reasoning_content` is among the tokens that are trained."""
        reasoning = f"{_PROBE}thought"
        messages = [
            {"role": "user", "content": "Q"},
            {"role": "assistant", "content": "A", "reasoning_content": reasoning},
        ]
        try:
            return reasoning in self.tokenizer.decode(self._last_turn(messages, tools=None).answer)
        except (TemplateError, TypeError, BadRow):
            return False

    @cached_property
    def _switches_thinking_off(self) -> bool:
        return self.marks.is_closed_after(self.render([{"role": "user", "content": "Q"}], reply=True))

    def _keeps_think_tags(self, row: Conversation) -> bool:
        """Returns whether the row's reasoning is learned as the file has it, by a model that has no way of its own."""
        knows_no_reasoning = not (self.writes_reasoning or self._switches_thinking_off) and self.marks == thinking.THINK
        return row.thinks_inline and knows_no_reasoning and self.marks.close not in str(self.tokenizer.chat_template)

    def learns_reasoning(self, row: Conversation) -> bool:
        return self.writes_reasoning or self._keeps_think_tags(row)

    def drops_reasoning(self, row: Conversation) -> bool:
        """Returns whether the row has reasoning that will not be learned."""
        if any("reasoning_content" in message for message in row.messages):
            return not self.learns_reasoning(row)
        answers = (message["content"] for message in row.messages if message["role"] == "assistant")
        return any(self.marks.close in answer for answer in answers) and self._switches_thinking_off

    def opens_thinking(self, prompt: list[int]) -> bool:
        return self.marks.is_open_after(self.tokenizer.decode(prompt[-_MARK_TOKENS:]))

    def reply_text(self, prompt: list[int], reply: list[int]) -> str:
        """Returns a generated reply as a report shows it."""
        ids = [id_ for id_ in reply if id_ not in self.stop_ids]
        # A reply may be cut inside a character, which would spoil the whole run of byte tokens before it.
        text = self.tokenizer.decode(ids)
        if text.endswith("\ufffd"):
            shorter = (self.tokenizer.decode(ids[:-dropped]) for dropped in range(1, min(len(ids), 3) + 1))
            text = next((whole for whole in shorter if not whole.endswith("\ufffd")), text)
        splitter = thinking.ThinkingSplitter(self.marks, self.opens_thinking(prompt))
        reasoning, answer = splitter.add(text, last=True)
        words = self.special_words(answer)
        answer = self._special_pattern.sub(lambda token: token[0] if token[0] in words else "", answer)
        return thinking.shown(self.without_control_tokens(reasoning), answer)

    def render(
        self, messages: list[Message], tools: list[Any] | None = None, reply: bool = False, **switches: Any
    ) -> str:
        """Applies the chat template. `reply` adds the generation prompt, and `switches` are template variables."""

        def rendered(arguments_as_text: bool) -> str:
            turns = [_for_template(message, arguments_as_text, self._content_as_parts) for message in messages]
            return self.tokenizer.apply_chat_template(
                turns, tools=tools, add_generation_prompt=reply, tokenize=False, **switches
            )

        try:
            return rendered(arguments_as_text=False)
        except TypeError:  # DeepSeek's templates join a call's arguments as text
            return rendered(arguments_as_text=True)

    def encode(self, text: str) -> list[int]:
        # The template writes its own BOS; the tokenizer must not add a second.
        if self.backend:
            [encoding] = self.backend.encode_batch_fast([text], add_special_tokens=False)
            return encoding.ids
        return self.tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"]

    def prompt_ids(self, messages: list[Message], tools: list[Any] | None = None) -> list[int]:
        ids, _ = self.prompt(messages, tools)
        return ids

    def prompt(
        self, messages: list[Message], tools: list[Any] | None = None, **switches: Any
    ) -> tuple[list[int], Inputs | None]:
        """Returns the tokens that ask for a reply, and the processor's tensors if the messages have images."""
        text = self.render(messages, tools, reply=True, **switches)
        shown = images_of(messages)
        if not shown:
            return self.encode(text), None
        inputs = self.inputs(text, shown)
        return inputs["input_ids"][0].tolist(), inputs

    def inputs(self, text: str, shown: list[str]) -> Inputs:
        """Returns the processor's tensors for a rendered prompt and the images that it shows."""
        if self.processor is None:
            raise BadRow("no_vision")
        decoded = [images.decode(images.read_bytes(image)) for image in shown]
        try:
            return dict(self.processor(text=[text], images=[decoded], add_special_tokens=False, return_tensors="pt"))
        except ValueError as cause:  # such as text that spells the image token
            raise BadRow("template", cause=str(cause)[:200]) from cause

    def passages(self, text: str, limit: int) -> list[Example]:
        """Returns raw text in windows, with a loss on every token. Each begins with the previous one's last token."""
        ids = self.tokenizer(text, verbose=False)["input_ids"]
        end = self.end_of_turn if self.tokenizer.eos_token_id is None else self.tokenizer.eos_token_id
        if not ids or ids[-1] != end:
            ids.append(end)
        starts = range(0, max(1, len(ids) - 1), limit - 1)
        windows = (ids[start : start + limit] for start in starts)
        return [Example(window, [IGNORED, *window[1:]]) for window in windows]

    def examples(self, row: Conversation) -> list[Example]:
        """Returns the row's tokens, with a loss only on the answers and their end of turn.

        They are one example, unless the template rewrites earlier turns: then an answer starts an example of its own.
        """
        examples: list[Example] = []
        turns = row.turns()
        image_prompt = None
        for index in row.trained_turns():
            last = thinking.with_think_tags(turns[index]) if self._keeps_think_tags(row) else turns[index]
            try:
                prompt, answer, omissions = self._last_turn([*turns[:index], last], row.tools)
                if shown := images_of(turns[:index]):
                    text = self.render(turns[:index], row.tools, reply=True)
                    prompt = self.inputs(text, shown)["input_ids"][0].tolist()
                    image_prompt = ImagePrompt(text, shown, len(prompt))
            except (TemplateError, TypeError) as cause:
                raise BadRow("template", cause=str(cause)[:200]) from cause
            earlier_labels = []
            if examples and _starts_with(prompt, examples[-1].ids):
                earlier = examples.pop()
                earlier_labels = earlier.labels
                omissions |= earlier.omissions
            unlabelled = len(prompt) - len(earlier_labels)
            labels = earlier_labels + [IGNORED] * unlabelled + answer
            examples.append(Example(prompt + answer, labels, image_prompt, omissions=omissions))
        return examples

    def _last_turn(self, messages: list[Message], tools: list[Any] | None) -> _Turn:
        history = messages[:-1]
        answer = messages[-1]
        prompt_text = self.render(history, tools, reply=True)
        finished_text = self.render(messages, tools)
        prompt_ids = self.encode(prompt_text)
        if finished_text.startswith(prompt_text):
            answer_text = finished_text.removeprefix(prompt_text)
        else:  # the template writes a finished turn differently from one that it asks for
            answer_text = _continuation(self.render(history, tools), prompt_text, finished_text, answer, self.marks)

        joined_ids = self.encode(prompt_text + answer_text)
        # A server can't generate a token that spans the prompt's end. If there is one, the answer is encoded alone.
        splits_cleanly = _starts_with(joined_ids, prompt_ids)
        answer_ids = joined_ids[len(prompt_ids) :] if splits_cleanly else self.encode(answer_text)

        quoted = self._count_quoted_stops(answer, answer_text)
        stops = [index for index, id_ in enumerate(answer_ids) if id_ in self.stop_ids]
        if len(stops) > quoted:
            end = stops[quoted] + 1
            trained_text = answer_text.removesuffix(self.tokenizer.decode(answer_ids[end:]))
            trained_ids = answer_ids[:end]
        else:
            trained_text = answer_text
            trained_ids = [*answer_ids, self.end_of_turn]
        return _Turn(prompt_ids, trained_ids, find_omissions(messages, tools, prompt_text, trained_text))

    def _count_quoted_stops(self, answer: Message, answer_text: str) -> int:
        """Returns how many stop tokens the answer's own text spells out. They are not the end of its turn."""
        spells_special_token = self.special_text(Conversation([answer]))
        reasoning = answer.get("reasoning_content", "")
        if reasoning not in answer_text:  # the template left it out
            reasoning = ""
        if not spells_special_token:
            return 0
        return sum(1 for id_ in self.encode(reasoning + answer["content"]) if id_ in self.stop_ids)


def _starts_with(ids: list[int], prefix: list[int]) -> bool:
    return ids[: len(prefix)] == prefix
