"""Whether a merged model still fits the cards that its adapter would."""

from pathlib import Path

from webui.core.problems import Problem, warning
from webui.kinds.deploy.spec import DeploySpec
from webui.models.memory import USABLE_SHARE, serving_bytes
from webui.models.shape import shape_of
from webui.system.devices import Device


def float32_outgrows(weights: Path, cards: list[Device], unmerged: DeploySpec) -> Problem | None:
    """A warning that offers the adapter, if the model fits these cards in 16 bits and not in float32."""
    shape, total = shape_of(weights), sum(card.total_bytes for card in cards)
    merged, apart = (serving_bytes(shape, True, precision) for precision in ("float32", "bfloat16"))
    if not apart <= USABLE_SHARE * total < merged:
        return None
    sizes = {"needed": merged / 2**30, "total": total / 2**30, "unmerged": apart / 2**30}
    return warning("precision_raised.too_large", action=unmerged, **sizes)
