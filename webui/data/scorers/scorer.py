"""What a scorer provides. Every process imports the scorers, so one imports a slow library only where it uses it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from webui.core.i18n import Translator
from webui.data.conversation import Conversation
from webui.data.scorers.answers import expected_answer


@dataclass(frozen=True, kw_only=True)
class Scorer:
    # Its value of --metric, and its key in a job's metrics. Its label is `ui.choice.<name>`, or else the name itself.
    name: str
    # From 0 to 1, and higher is better. The row's last message is the expected answer.
    score: Callable[[str, Conversation], float]
    order: int = 100  # its place in lists and tables

    # Whether it would be a good main score for these rows. There is at least one.
    suits: Callable[[Sequence[Conversation]], bool] = lambda rows: False
    # Of the scorers that suit the rows, the one with the highest priority is suggested.
    priority: int = 100

    module: str | None = None  # an optional library that it needs
    needs_answer: bool = True  # else it looks at the reply alone
    is_always_reported: bool = False  # also where another scorer gives the main score
    needs_exact_reply: bool = False  # a reply that is longer than the answer scores 0, so generation may stop there
    # An answer is right or wrong in its very words, as a label or a field is, and can't be put in others.
    has_one_right_wording: bool = False

    # Returns the part of a conversation that is to be scored, which ends with the expected answer.
    scored_part: Callable[[Conversation], Conversation] = lambda row: row
    # Whether each reply that begins with this text scores 0, so that the rest need not be generated.
    is_lost: Callable[[str, Conversation], bool] = lambda beginning, row: False
    # The score of each named part of the answer, such as a field.
    parts: Callable[[str, Conversation], dict[str, float]] = lambda reply, row: {}

    def is_right(self, reply: str, row: Conversation) -> bool:
        """Returns whether the reply can be used as it is. A score may overlook what the reply has beyond the answer."""
        if self.score(reply, row) < 1:
            return False
        swapped = replace(row, messages=[*row.messages[:-1], {"role": "assistant", "content": reply}])
        return self.score(expected_answer(row), swapped) == 1

    def score_each(self, replies: Sequence[str | None], rows: Sequence[Conversation]) -> list[float]:
        """A row that did not fit the model's context has no reply, and counts as wrong."""
        return [self.score(reply or "", row) for reply, row in zip(replies, rows, strict=True)]


def score_title(metric: str, words: Translator, is_agreement: bool) -> str:
    """A score against a model's answers says how well the two agree, and not how often either is right."""
    label = words.choice(metric)
    return words("ui.score.agreement", metric=label) if is_agreement else label
