"""The scorers of this package, and which of them suits a set of rows."""

from collections.abc import Sequence
from functools import cache

from webui.core.plugins import discover
from webui.data.conversation import Conversation
from webui.data.scorers.scorer import Scorer
from webui.system import programs


@cache
def scorers() -> dict[str, Scorer]:
    """Returns every scorer by its name, in the order in which they are shown."""
    return discover("webui.data.scorers", "SCORER")


def require_installed(name: str | None) -> None:
    """Raises if this is a scorer whose library is missing."""
    if name in scorers() and (module := scorers()[name].module):
        programs.require_module(module)


def suggest(rows: Sequence[Conversation]) -> Scorer:
    """Returns the best main score for the rows, of which there must be at least one."""
    by_priority = sorted(scorers().values(), key=lambda scorer: scorer.priority, reverse=True)
    return next(scorer for scorer in by_priority if scorer.suits(rows))
