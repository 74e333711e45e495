"""Whether a merged model still fits the cards that its adapter would."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from webui.admission.sizing import Footprint
from webui.models.size.shape import shape_of
from webui.serve.registry import engine_for_format
from webui.system.devices import Device

_GIGABYTE = 2**30


def float32_outgrows(weights: Path, cards: list[Device]) -> dict[str, Any] | None:
    """Returns the sizes in GB, if the model fits these cards in 16 bits and not in float32."""
    engine = engine_for_format("safetensors")
    merged = Footprint(shape_of(weights), "float32")
    unmerged = replace(merged, precision="bfloat16")
    if not cards or merged.fits(cards, engine) or not unmerged.fits(cards, engine):
        return None
    return {
        "needed": merged.on_cards(cards, engine) / _GIGABYTE,
        "total": sum(card.total_bytes for card in cards) / _GIGABYTE,
        "unmerged": unmerged.on_cards(cards, engine) / _GIGABYTE,
    }
