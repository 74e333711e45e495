"""Whether a merged model still fits the cards that its adapter would."""

from pathlib import Path

from webui.core.problems import Problem, warning
from webui.kinds.deploy.spec import DeploySpec
from webui.models.memory import USABLE_SHARE, serving_bytes
from webui.models.shape import shape_of
from webui.system.devices import Device

_GIGABYTE = 2**30


def float32_outgrows(weights: Path, cards: list[Device], unmerged: DeploySpec) -> Problem | None:
    """Returns a warning that offers the adapter, if the model fits these cards in 16 bits and not in float32."""
    shape = shape_of(weights)
    total_bytes = sum(card.total_bytes for card in cards)
    merged_bytes = serving_bytes(shape, True, "float32")
    unmerged_bytes = serving_bytes(shape, True, "bfloat16")
    fits_only_unmerged = unmerged_bytes <= USABLE_SHARE * total_bytes < merged_bytes
    if not fits_only_unmerged:
        return None
    return warning(
        "precision_raised.too_large",
        action=unmerged,
        needed=merged_bytes / _GIGABYTE,
        total=total_bytes / _GIGABYTE,
        unmerged=unmerged_bytes / _GIGABYTE,
    )
