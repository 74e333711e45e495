"""The one way to turn a conversation into tokens. Training, the reference and the built-in engine all use it."""

import json
import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from os.path import commonprefix
from typing import Any

from jinja2 import TemplateError

from webui.core.problems import error
from webui.data import images, thinking
from webui.data.layouts import IMAGE_MARK, Conversation, Message, images_of
from webui.data.records import BadRow

IGNORED = -100  # the label of a token that carries no loss
Inputs = dict[str, Any]  # a processor's tensors for one prompt
_MARK_TOKENS = 16  # more than any opening of the reasoning takes

_DEFAULT_TEMPLATE = (
    "{% for message in messages %}{{ message['role'] | capitalize }}:\n{{ message['content'] }}"
    "{% if message['role'] == 'assistant' %}{{ eos_token }}{% endif %}{{ '\\n\\n' }}{% endfor %}"
    "{% if add_generation_prompt %}{{ 'Assistant:\\n' }}{% endif %}"
)


def default_template(tokenizer: Any) -> str:
    """For a model without a template: plain words and the end-of-text token, all of which it already knows."""
    adds_bos = tokenizer.bos_token_id is not None and tokenizer("a")["input_ids"][0] == tokenizer.bos_token_id
    return ("{{ bos_token }}" if adds_bos else "") + _DEFAULT_TEMPLATE


def _for_template(message: Message, arguments_as_text: bool, in_parts: bool) -> Message:
    """Templates disagree on what reasoning is called. Clients send a call's arguments as text, and files as either."""
    if reasoning := message.get("reasoning_content"):
        message = message | {"reasoning": reasoning, "thinking": reasoning}
    if isinstance(content := message.get("content"), list):
        message = message | {"content": [{"type": "image"} if "image_url" in each else each for each in content]}
    elif in_parts:
        message = message | {"content": [{"type": "text", "text": content or ""}]}
    calls = []
    for call in message.get("tool_calls") or ():
        arguments: Any = call["function"].get("arguments") or {}
        with suppress(ValueError, TypeError):
            arguments = json.loads(arguments)
        if arguments_as_text:
            arguments = json.dumps(arguments, ensure_ascii=False)
        calls.append(call | {"function": call["function"] | {"arguments": arguments}})
    return message | {"tool_calls": calls} if calls else message


def shared_start(*sequences: Any) -> Any:
    return commonprefix(sequences)  # noqa: RUF071 (they are not paths)


def _continuation(history: str, prompt: str, whole: str, answer: Message, marks: thinking.Marks) -> str:
    """What should follow `prompt`, where the finished conversation does not begin with it."""
    shared = shared_start(prompt, whole)
    if len(shared) >= len(shared_start(history, prompt)):  # they part in the opening of this turn
        text = whole[len(re.sub(r"<[^<>]*$", "", shared)) :]
    else:
        text = answer["content"]
    if marks.is_open_after(prompt) and marks.close not in text:
        return answer.get("reasoning_content", "") + marks.close + text
    if marks.is_closed_after(prompt) and marks.close in text:  # thinking is off, so only the answer can follow
        return text.partition(marks.close)[2].lstrip("\n")
    return text


@dataclass(frozen=True)
class Pictured:
    """A prompt with images, from which the processor makes its tensors again when they are needed."""

    text: str
    images: list[str]
    tokens: int


@dataclass
class Example:
    ids: list[int]
    labels: list[int]
    pictured: Pictured | None = None
    is_bad: bool = False  # for KTO

    def cut(self, length: int) -> "Example":
        """Never through an image, whose tokens must match its patches in number."""
        if self.pictured and length <= self.pictured.tokens:
            raise BadRow("image_cut", limit=length, tokens=self.pictured.tokens)
        return replace(self, ids=self.ids[:length], labels=self.labels[:length])

    @property
    def has_loss(self) -> bool:
        return any(label != IGNORED for label in self.labels[1:])


class ChatFormat:
    def __init__(self, tokenizer: Any, stop_ids: Collection[int], processor: Any = None) -> None:
        self.tokenizer, self.processor = tokenizer, processor
        self.marks = thinking.marks_of(str(tokenizer.chat_template))
        self._in_parts = False
        with suppress(TemplateError, TypeError):  # some vision models' templates take lists of parts only
            self._in_parts = "Zq7" not in self.render([{"role": "user", "content": "Zq7"}])
        self.special_tokens = {
            id_: each.content for id_, each in tokenizer.added_tokens_decoder.items() if each.special
        }
        self.end_of_turn = self._find_end_of_turn(stop_ids)
        self.stop_ids = sorted({*stop_ids, self.end_of_turn})

    @property
    def is_dated(self) -> bool:
        """Whether the template writes today's date."""
        return "strftime_now" in str(self.tokenizer.chat_template)

    @cached_property
    def _special_pattern(self) -> re.Pattern[str]:
        return re.compile("|".join(map(re.escape, self.special_tokens.values())) or "(?!)")

    def special_text(self, row: Conversation) -> str | None:
        """The first control token that a cell spells out. Servers too read such text as the token."""
        texts = (text.replace(IMAGE_MARK, "") if row.images else text for text in row.texts)
        return next((found[0] for text in texts if (found := self._special_pattern.search(text))), None)

    @cached_property
    def writes_reasoning(self) -> bool:
        answer = {"role": "assistant", "content": "A", "reasoning_content": "Zq7thought"}
        try:
            return "Zq7thought" in self.tokenizer.decode(
                self._turn([{"role": "user", "content": "Q"}, answer], None)[1]
            )
        except (TemplateError, TypeError, BadRow):
            return False

    @cached_property
    def _switches_thinking_off(self) -> bool:
        return self.marks.is_closed_after(self.render([{"role": "user", "content": "Q"}], reply=True))

    def drops_reasoning(self, row: Conversation) -> bool:
        """Whether the row has reasoning that will not be learned."""
        if any("reasoning_content" in message for message in row.messages):
            return not self.writes_reasoning
        answers = (message["content"] for message in row.messages if message["role"] == "assistant")
        return any(self.marks.close in answer for answer in answers) and self._switches_thinking_off

    def render(
        self, messages: list[Message], tools: list[Any] | None = None, reply: bool = False, **switches: Any
    ) -> str:
        def rendered(arguments_as_text: bool) -> str:
            turns = [_for_template(each, arguments_as_text, self._in_parts) for each in messages]
            return self.tokenizer.apply_chat_template(
                turns, tools=tools, add_generation_prompt=reply, tokenize=False, **switches
            )

        try:
            return rendered(arguments_as_text=False)
        except TypeError:  # DeepSeek's templates join a call's arguments as text
            return rendered(arguments_as_text=True)

    def encode(self, text: str) -> list[int]:
        # The template writes its own BOS; the tokenizer must not add a second.
        return self.tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"]

    def without_control_tokens(self, text: str) -> str:
        return self._special_pattern.sub("", text)

    def opens_thinking(self, prompt: list[int]) -> bool:
        return self.marks.is_open_after(self.tokenizer.decode(prompt[-_MARK_TOKENS:]))

    def reply_text(self, prompt: list[int], reply: list[int]) -> str:
        """As a report shows it."""
        text = self.tokenizer.decode([id_ for id_ in reply if id_ not in self.stop_ids])
        reasoning, answer = thinking.ThinkingSplitter(self.marks, self.opens_thinking(prompt)).add(text, last=True)
        return thinking.shown(self.without_control_tokens(reasoning), self.without_control_tokens(answer))

    def _find_end_of_turn(self, stop_ids: Collection[int]) -> int:
        """The special token that follows an answer. Some templates write none, and stop at the next role's token."""
        mark = "Zq7answer"
        turns = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": mark}]
        for messages, accepted in ((turns, stop_ids), (turns, self.special_tokens), ([*turns, turns[0]], stop_ids)):
            _, written, rest = self.render(messages).partition(mark)
            if not written:
                raise error("model_unsupported.template")
            following = self.encode(rest)
            if (found := next((id_ for id_ in following if id_ in accepted), None)) is not None:
                return found
        if self.tokenizer.eos_token_id is None:
            raise error("never_stops.no_token")
        return self.tokenizer.eos_token_id

    def prompt_ids(self, messages: list[Message], tools: list[Any] | None = None) -> list[int]:
        return self.prompt(messages, tools)[0]

    def prompt(
        self, messages: list[Message], tools: list[Any] | None = None, **switches: Any
    ) -> tuple[list[int], Inputs | None]:
        """Its tokens, and its images' tensors if it has any."""
        text, shown = self.render(messages, tools, True, **switches), images_of(messages)
        inputs = self.inputs(text, shown) if shown else None
        return inputs["input_ids"][0].tolist() if inputs else self.encode(text), inputs

    def inputs(self, text: str, shown: list[str]) -> Inputs:
        if self.processor is None:
            raise BadRow("no_vision")
        opened = [images.decode(images.read_bytes(each)) for each in shown]
        try:
            return dict(self.processor(text=[text], images=[opened], add_special_tokens=False, return_tensors="pt"))
        except ValueError as cause:  # such as text that spells the image token
            raise BadRow("template", cause=str(cause)[:200]) from cause

    def _turn(self, messages: list[Message], tools: list[Any] | None) -> tuple[list[int], list[int]]:
        """The last message's tokens, and the prompt that a server would build for it."""
        prompt_text, whole = self.render(messages[:-1], tools, reply=True), self.render(messages, tools)
        prompt, answer = self.encode(prompt_text), messages[-1]
        if whole.startswith(prompt_text):
            text = whole[len(prompt_text) :]
        else:  # the template writes a finished turn differently from one that it asks for
            text = _continuation(self.render(messages[:-1], tools), prompt_text, whole, answer, self.marks)
        if messages[0]["role"] == "system" and messages[0]["content"].strip()[:20] not in prompt_text:
            raise BadRow("system")
        if any(call["function"]["name"] not in text for call in answer.get("tool_calls", ())):
            raise BadRow("tools")
        joined = self.encode(prompt_text + text)
        ids = joined[len(prompt) :] if joined[: len(prompt)] == prompt else self.encode(text)
        # Stop text inside the answer itself is not the end of the turn.
        quotes = self.special_text(Conversation([answer]))
        said = answer.get("reasoning_content", "") * (
            "reasoning_content" in answer and answer["reasoning_content"] in text
        )
        quoted = sum(id_ in self.stop_ids for id_ in self.encode(said + answer["content"])) if quotes else 0
        stops = [index for index, id_ in enumerate(ids) if id_ in self.stop_ids][quoted:]
        return prompt, ids[: stops[0] + 1] if stops else [*ids, self.end_of_turn]

    def passages(self, text: str, limit: int) -> list[Example]:
        """Raw text, with a loss on every token. Each window begins with the last token of the one before."""
        ids = self.tokenizer(text, verbose=False)["input_ids"]
        end = self.end_of_turn if self.tokenizer.eos_token_id is None else self.tokenizer.eos_token_id
        ids += [end] * (ids[-1:] != [end])
        windows = (ids[start : start + limit] for start in range(0, max(1, len(ids) - 1), limit - 1))
        return [Example(window, [IGNORED, *window[1:]]) for window in windows]

    def examples(self, row: Conversation) -> list[Example]:
        """Loss on answers and their end of turn only. One sequence, unless the template rewrites earlier turns."""
        examples: list[Example] = []
        turns, pictured = row.turns(), None
        for turn in row.trained_turns():
            try:
                prompt, answer = self._turn(turns[: turn + 1], row.tools)
                if shown := images_of(turns[:turn]):
                    text = self.render(turns[:turn], row.tools, reply=True)
                    prompt = self.inputs(text, shown)["input_ids"][0].tolist()
                    pictured = Pictured(text, shown, len(prompt))
            except (TemplateError, TypeError) as cause:
                raise BadRow("template", cause=str(cause)[:200]) from cause
            continues = examples and prompt[: len(examples[-1].ids)] == examples[-1].ids
            earlier = examples.pop().labels if continues else []
            labels = earlier + [IGNORED] * (len(prompt) - len(earlier)) + answer
            examples.append(Example(prompt + answer, labels, pictured))
        return examples
