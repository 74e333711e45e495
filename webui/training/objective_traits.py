"""What the options, the rows and the plan need to know of an objective. `objective.py` adds its loss."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

from webui.core.plugins import discover
from webui.data.tokenize.chat_format import Example
from webui.data.tokenize.tokenized import RowFormat


@dataclass(frozen=True, kw_only=True)
class ObjectiveTraits:
    name: str  # the value of --objective
    order: int  # its place among the choices
    learns_from: str  # a few words for the option's help
    row_format: RowFormat

    examples_per_row: int = 1  # these are consecutive, and go through the model together
    learning_rate_divisor: float = 1  # the default learning rate is that of supervised training, divided by this
    imitates_answers: bool = True  # the tuned model's replies should resemble the rows' answers
    # It trains on the model's own replies. Rows then need no answers, and it scores the held-out ones itself.
    samples_replies: bool = False
    needs: tuple[str, ...] = ()  # options that must be given with this objective, and with no other
    refuses: tuple[str, ...] = ()  # options that can't be used with it
    # Called with the training examples and the data's file name. Raises a ProblemError if they can teach nothing.
    check_examples: Callable[[Sequence[Example], str], None] = lambda examples, file: None


@cache
def objective_traits() -> dict[str, ObjectiveTraits]:
    return discover("webui.training.objectives", "OBJECTIVE")
