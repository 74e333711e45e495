"""How well a reply matches the expected answer, from 0 to 1, and which score suits a set of answers."""

import json
import re
import statistics
import unicodedata
from collections.abc import Callable
from decimal import Decimal
from typing import NoReturn

from sacrebleu.metrics.chrf import CHRF

_CJK = "\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0002ffff"
_WORD = re.compile(rf"[{_CJK}]|[^\W_{_CJK}]+")  # these scripts have no spaces, so each character is a word
_NUMBER = re.compile(r"(?:(?<![\dA-Za-z)])-)?(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+|(?=\.\d))(?:\.\d+)?")
_MARKED = re.compile(r"####|\\boxed\{")
_MOST = 0.8  # of the answers, to call it their kind
_CHRF = CHRF()


def final_number(text: str) -> Decimal | None:
    """The first after the last #### or \\boxed, and else the last of all."""
    *before, last = _MARKED.split(unicodedata.normalize("NFKC", text).replace("\u2212", "-"))
    found = _NUMBER.findall(last)
    return Decimal(found[0 if before else -1].replace(",", "")) if found else None


def is_json(text: str) -> bool:
    """An object or a list, as a strict parser reads it."""

    def refuse(constant: str) -> NoReturn:
        raise ValueError(constant)

    try:
        return isinstance(json.loads(text, parse_constant=refuse), dict | list)
    except (ValueError, RecursionError):
        return False


def rouge_l(reply: str, wanted: str) -> float:
    """The F-measure of the longest common subsequence of words, found with one bit for each word."""
    one, other = (_WORD.findall(unicodedata.normalize("NFKC", each).casefold()) for each in (reply, wanted))
    places: dict[str, int] = {}
    for at, word in enumerate(other):
        places[word] = places.get(word, 0) | 1 << at
    row = everything = (1 << len(other)) - 1
    for word in one:
        matched = row & places.get(word, 0)
        row = ((row + matched) | (row - matched)) & everything
    return 2 * (len(other) - row.bit_count()) / (len(one) + len(other)) if one or other else float(reply == wanted)


SCORES: dict[str, Callable[[str, str], float]] = {
    "exact_match": lambda reply, wanted: float(reply == wanted),
    "final_number": lambda reply, wanted: float(
        (found := final_number(reply)) is not None and found == final_number(wanted)
    ),
    "valid_json": lambda reply, _: float(is_json(reply)),
    "rouge_l": rouge_l,
    "chrf": lambda reply, wanted: _CHRF.sentence_score(reply, [wanted]).score / 100,
}


def are_labels(answers: list[str]) -> bool:
    """Short, and either repeated or a word or two."""
    is_short = statistics.median(len(_WORD.findall(each.replace("_", ""))) for each in answers) <= 4
    return max(map(len, answers)) <= 100 and (is_short or len({*answers}) <= len(answers) / 3)


def suggest(answers: list[str]) -> str:
    def mostly(test: Callable[[str], object]) -> bool:
        return sum(bool(test(each)) for each in answers) >= _MOST * len(answers)

    if mostly(is_json):
        return "valid_json"
    if mostly(lambda each: (_MARKED.search(each) and final_number(each) is not None) or _NUMBER.fullmatch(each)):
        return "final_number"
    if are_labels(answers):
        return "exact_match"
    return "chrf" if mostly(re.compile(f"[{_CJK}]").search) else "rouge_l"
