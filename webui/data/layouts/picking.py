"""Which column of a table is the question, and which the answer."""

from typing import Any, NamedTuple

from webui.core.problems import error
from webui.data import columns
from webui.data.layouts.cells import is_nested
from webui.data.layouts.messages import are_turns
from webui.data.sample import Sample


class Picked(NamedTuple):
    question: str
    answer: str
    is_guess: bool


def pick(sample: Sample, question: str | None, answer: str | None, in_use: list[str]) -> Picked:
    """Fills in whichever of the two is None: by known names, else by a guess. Asks if two readings are plausible.

    `in_use` are columns that the user gave another role.
    """
    free = [name for name in sample.names if name not in (question, answer, *in_use) and not columns.is_auxiliary(name)]
    if len(free) == 1 and question is None and answer is None and len(sample.offered) == len(sample.names):
        raise error("unreadable_data.columns", file=sample.file)
    if question is None:
        question = sample.named(*columns.CHATS) if _has_prompts_as_messages(sample) else None
        question = question or _by_name(sample, free, columns.PROMPTS, "question")
    if answer is None:
        answer = _by_name(sample, free, columns.ANSWERS, "answer")
    if question is not None and answer is not None:
        if question == answer:
            raise sample.ask()
        return Picked(question, answer, is_guess=False)

    contexts = columns.ROLES["context"] if question is not None else ()
    unknown = [name for name in free if name not in (question, answer) and columns.normal(name) not in contexts]
    guessed = _guess(sample, unknown, question, answer)
    if any(_is_structure(sample, name) for name in guessed if name in unknown):
        raise sample.ask()
    return Picked(*guessed, is_guess=True)


def pick_question(sample: Sample, in_use: list[str]) -> str | None:
    """Returns the column of the questions in a file that need have no answers, unless several could be it."""
    if _has_prompts_as_messages(sample):
        return sample.named(*columns.CHATS)
    free = [name for name in sample.names if name not in in_use and not columns.is_auxiliary(name)]
    content = [name for name in free if not columns.is_bookkeeping(name)] or free
    candidates = columns.in_first_group(content, columns.PROMPTS) or content
    return candidates[0] if len(candidates) == 1 else _only_hinted(candidates, "question")


def _has_prompts_as_messages(sample: Sample) -> bool:
    column = sample.named(*columns.CHATS)
    return column is not None and sample.mostly(column, are_turns)


def _by_name(sample: Sample, free: list[str], groups: tuple[set[str], ...], role: str) -> str | None:
    """Returns the column with a known name. A vague name such as "category" does not beat "Agent reply"."""
    named = columns.in_first_group(free, groups)
    if not named:
        return None
    is_vague = not columns.in_first_group(named, groups[:1])
    rivals = [name for name in free if name not in named and columns.hint(name) == role]
    if len(named) > 1 or (is_vague and not all(map(columns.is_bookkeeping, rivals))):
        raise sample.ask()
    return named[0]


def _guess(sample: Sample, unknown: list[str], question: str | None, answer: str | None) -> tuple[str, str]:
    """Goes by the words in the names, and then by the order of the only columns that are left."""
    question = question if question is not None else _only_hinted(unknown, "question")
    answer = answer if answer is not None else _only_hinted(unknown, "answer")
    left = [name for name in unknown if name not in (question, answer)]
    missing = [question, answer].count(None)
    if missing and len(left) != missing:
        raise sample.ask()
    question = question if question is not None else left.pop(0)
    answer = answer if answer is not None else left.pop(0)
    if sample.mostly(answer, _asks) and not sample.mostly(question, _asks):
        raise sample.ask()
    return question, answer


def _only_hinted(names: list[str], role: str) -> str | None:
    hinted = [name for name in names if columns.hint(name) == role and not columns.is_bookkeeping(name)]
    return hinted[0] if len(hinted) == 1 else None


def _asks(value: Any) -> bool:
    return isinstance(value, str) and value.rstrip().endswith(("?", "？"))


def _is_structure(sample: Sample, column: str) -> bool:
    """Returns whether the column holds objects or lists, which no guess may turn into text."""
    return any(is_nested(value) and not are_turns(value) for value in sample.values(column))
