"""Which questions the reference asks, and which of the rows' own answers it scores."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import chain, cycle, islice, zip_longest
from typing import Any

from webui.data import images
from webui.data.conversation import IMAGE_MARK, Conversation, Message
from webui.data.records import BadRow
from webui.data.tokenize import traits
from webui.data.tokenize.chat_format import IGNORED, ChatFormat, Inputs, common_prefix
from webui.verify.reference import GENERAL_QUESTIONS, IMAGE_QUESTION

PROBES = 8
_MAX_PROBES = 14  # where the rows have so many traits that it takes more to cover them
_CANDIDATES = 12  # questions on which the tuned model and the base are compared, to choose among them
_EXCERPT_CHARACTERS = 200

# A reference holds its images, and a request must carry them, so they are few and small.
_IMAGE_QUESTIONS = 3
_LEADING_IMAGE_QUESTIONS = 2
_IMAGE_ROWS_CONSIDERED = 24
_MOST_IMAGE_BYTES = 8 * 2**20  # in one row

_LONG_PROMPT_TOKENS = 256
_MOST_PROMPT_TOKENS = 2048  # of a probe

_PASSAGE_TOKENS = 256  # of each answer
_TEXT_CHARACTERS = 16 * _PASSAGE_TOKENS
_MAX_PASSAGE_PROMPT_TOKENS = 8192
# Passages are added until their answers have so many tokens, or their prompts, without what they share, so many.
_ANSWER_TOKENS = 3000
_PROMPT_TOKENS = 12_000


@dataclass(eq=False)
class Question:
    messages: list[Message]
    tools: list[Any] | None
    ids: list[int]  # of the prompt
    answer_ids: list[int]  # the row's own answer, after its reasoning; empty if there is none
    images: Inputs | None = None
    answer: Message | None = None
    trained_ids: list[int] = field(default_factory=list)  # the answer as it was learned, with its calls and its end
    traits: set[str] = field(default_factory=set)


@dataclass(frozen=True)
class TokensToScore:
    """Tokens to score, and the question that they answer. Raw text has none."""

    prompt_ids: list[int]
    reply_ids: list[int]
    traits: set[str]
    question: Question | None = None


# Returns, for each question, how differently the tuned model and the base answer it.
Gaps = Callable[[list[Question]], list[float]]


def text_questions(chat: ChatFormat, rows: list[Conversation], system: str | None, context: int) -> list[Question]:
    """Returns the rows' distinct questions without images that fit the context. There is always at least one."""
    by_prompt = {}
    for row in rows:
        if not row.images:
            # No question comes with raw text, so its beginning serves as one.
            asked = (_asking(row.text[:_EXCERPT_CHARACTERS]) if row.text else row).with_system(system)
            for turn in _telling_turns(asked):
                question = question_of(chat, asked, turn)
                by_prompt[tuple(question.ids)] = question
    fitting = [question for question in by_prompt.values() if _leaves_room(question, context)]
    return fitting or [question_of(chat, _asking(text).with_system(system)) for text in GENERAL_QUESTIONS]


def choose_probes(
    chat: ChatFormat, questions: list[Question], with_images: list[Question], context: int, gaps: Gaps
) -> list[Question]:
    """Returns the questions that the tuned model is to answer itself.

    Images and the shortest answer come first, and a long prompt last. Between them are a question for each trait, and
    those on which the tuned model and the base differ most.
    """
    pool = [question for question in questions if len(question.ids) <= _MOST_PROMPT_TOKENS]
    pool = pool or [min(questions, key=_prompt_length)]
    shortest_answer = min(pool, key=lambda question: len(question.trained_ids))
    needed = _distinct([*with_images[:_LEADING_IMAGE_QUESTIONS], shortest_answer, *with_images])
    for question in sorted(pool, key=_prompt_length):
        covered = set().union(*(chosen.traits for chosen in needed))
        if question.traits - covered and len(needed) < _MAX_PROBES - 1:
            needed.append(question)
    short = _distinct([*needed, *_most_telling(pool, gaps)])[: max(len(needed), PROBES - 1)]
    long = _long_question(chat, pool, min(_LONG_PROMPT_TOKENS, context // 2))
    long.traits.add(traits.LONG)
    return _distinct([*short, long])


def choose_passages(
    chat: ChatFormat, questions: list[Question], rows: list[Conversation], context: int
) -> list[TokensToScore]:
    """Returns the rows' own answers to score. The traits take turns, so that any beginning of the list has them all."""
    texts = [_answered(question, context) for question in questions if question.trained_ids]
    texts += [_raw_text(chat, row, context) for row in rows if row.text]
    texts = [text for text in texts if text.reply_ids and len(text.prompt_ids) <= _MAX_PASSAGE_PROMPT_TOKENS]
    if not texts:
        return []
    by_trait: dict[str, list[TokensToScore]] = {}
    longest = max(texts, key=lambda text: len(text.prompt_ids))
    if len(longest.prompt_ids) > _MOST_PROMPT_TOKENS:  # no probe is as long
        longest.traits.add(traits.LONG)
    for text in texts:
        for trait in sorted(text.traits) or [""]:
            by_trait.setdefault(trait, []).append(text)
    in_turns = {id(text): text for text in chain.from_iterable(zip_longest(*by_trait.values())) if text}

    chosen: list[TokensToScore] = []
    answer_tokens = 0
    prompt_tokens = 0
    for text in in_turns.values():
        is_new_kind = text.traits - set().union(*(earlier.traits for earlier in chosen))
        if is_new_kind or (answer_tokens < _ANSWER_TOKENS and prompt_tokens < _PROMPT_TOKENS):
            shared = common_prefix(chosen[-1].prompt_ids, text.prompt_ids) if chosen else []
            prompt_tokens += len(text.prompt_ids) - len(shared)
            answer_tokens += len(text.reply_ids)
            chosen.append(text)
    return chosen


def _answered(question: Question, context: int) -> TokensToScore:
    room = min(_PASSAGE_TOKENS, context - len(question.ids))
    return TokensToScore(question.ids, question.trained_ids[:room], question.traits, question)


def _raw_text(chat: ChatFormat, row: Conversation, context: int) -> TokensToScore:
    first, *_ = chat.passages(row.text[:_TEXT_CHARACTERS], min(_PASSAGE_TOKENS, context))
    return TokensToScore(first.ids[:1], first.ids[1:], traits.text_traits(row, chat))


def _distinct(questions: list[Question]) -> list[Question]:
    return list(dict.fromkeys(questions))


def _prompt_length(question: Question) -> int:
    return len(question.ids)


def _leaves_room(question: Question, context: int) -> bool:
    return len(question.ids) < context - 1


def _asking(text: str) -> Conversation:
    return Conversation([{"role": "user", "content": text}])


def _telling_turns(row: Conversation) -> list[int | None]:
    """Returns the row's first and last trained turns, and its first with each trait. None stands for a row without."""
    trained = row.trained_turns()
    if not trained:
        return [None]
    first_with_trait = {trait: turn for turn in reversed(trained) for trait in traits.answer_traits(row.messages[turn])}
    return [*sorted({trained[0], trained[-1], *first_with_trait.values()})]


def question_of(chat: ChatFormat, row: Conversation, turn: int | None = None) -> Question:
    """Returns the row up to a turn, which by default is the first that is trained."""
    if turn is None:
        untrained_end = len(row.messages) - 1 if row.is_bad else len(row.messages)
        turn = next(iter(row.trained_turns()), untrained_end)
    messages = row.turns(images.as_data_url)[:turn]
    ids, inputs = chat.prompt(messages, row.tools)
    so_far = replace(row, messages=row.messages[: turn + 1], rejected=None)
    question = Question(messages, row.tools, ids, [], inputs, traits=traits.text_traits(so_far, chat))
    if turn == len(row.messages):
        return question

    answer = row.messages[turn]
    reasoning = answer.get("reasoning_content", "") if chat.learns_reasoning(row) else ""
    question.answer_ids = chat.encode(reasoning + answer["content"])
    question.answer = answer
    question.traits |= traits.answer_traits(answer) - (set() if reasoning else {traits.REASONING})
    question.trained_ids = question.answer_ids if row.images else _trained_ids(chat, so_far)
    return question


def _trained_ids(chat: ChatFormat, row: Conversation) -> list[int]:
    """Returns the tokens of the row's last answer, or none if the template can't write it."""
    *earlier, answer = row.messages
    only_last = [*(message | {"weight": 0} for message in earlier), answer | {"weight": 1}]
    try:
        [example] = chat.examples(replace(row, messages=only_last))
    except BadRow:
        return []
    return [label for label in example.labels if label != IGNORED]


def _most_telling(pool: list[Question], gaps: Gaps) -> list[Question]:
    """Returns some questions by falling gap, but with those last whose answer an earlier question has too."""
    first_with_answer = {tuple(question.answer_ids): question for question in reversed(pool)}

    def repeats_an_answer(question: Question) -> bool:
        return first_with_answer[tuple(question.answer_ids)] is not question

    candidates = sorted(pool, key=repeats_an_answer)[:_CANDIDATES]
    gap_of = dict(zip(candidates, gaps(candidates), strict=True))
    return sorted(candidates, key=lambda question: (repeats_an_answer(question), -gap_of[question]))


def _image_bytes(row: Conversation) -> int:
    return sum(len(images.read_bytes(image)) for image in row.images)


def image_questions(chat: ChatFormat, rows: list[Conversation], system: str | None, context: int) -> list[Question]:
    """Returns a few with different answers. A model that takes images gets one even if its rows have none."""
    small_rows = (row for row in rows if row.images and _image_bytes(row) < _MOST_IMAGE_BYTES)
    by_answer = {row.messages[-1]["content"]: row for row in islice(small_rows, _IMAGE_ROWS_CONSIDERED)}
    chosen = list(by_answer.values())[:_IMAGE_QUESTIONS]
    if chat.processor and not chosen:
        chosen = [
            Conversation([{"role": "user", "content": IMAGE_MARK + IMAGE_QUESTION}], images=[images.sample_image()])
        ]
    questions = [question_of(chat, row.with_system(system)) for row in chosen]
    return [question for question in questions if _leaves_room(question, context)]


def _long_question(chat: ChatFormat, pool: list[Question], tokens: int) -> Question:
    """Returns the longest question, or many joined into one if that has fewer than so many tokens.

    A wrong position encoding hardly shows in a short prompt.
    """
    longest = max(pool, key=_prompt_length)
    if len(longest.ids) >= tokens:
        return longest
    joined = pool[0]
    *history, last_message = joined.messages
    for question in islice(cycle(pool), tokens):
        excerpt = question.messages[-1]["content"][:_EXCERPT_CHARACTERS]
        last_message = last_message | {"content": f"{excerpt}\n{last_message['content']}"}
        longer = question_of(chat, Conversation([*history, last_message], joined.tools))
        if len(longer.ids) > tokens:
            break
        joined = longer
    return joined
