"""Lay a model over several devices. Only whole blocks of the language model move, so nothing is split inside one."""

from collections.abc import Callable
from itertools import permutations
from typing import Any

import torch

from webui.core.problems import error

Place = int | str  # a card's number, "cpu" or "disk"


def blocks(model: Any) -> list[torch.nn.Module]:
    """The language model's repeated layers."""
    lists = (each for each in model.get_decoder().modules() if isinstance(each, torch.nn.ModuleList))
    return list(max(lists, key=lambda each: sum(weight.numel() for weight in each.parameters())))


def device_map(model: Any, rooms: dict[Place, int], block_bytes: float, other_bytes: float) -> dict[str, Place]:
    """`model` may be on the meta device, and the sizes are of one parameter. The last place takes what is left.

    The vision tower, the embeddings and the head stay together on the first device: models mix their outputs by
    indexing, which no hook moves between devices.
    """
    movable, first, last = blocks(model), next(iter(rooms)), next(reversed(rooms))
    sizes = [block_bytes * sum(each.numel() for each in block.parameters()) for block in movable]
    staying = other_bytes * (sum(each.numel() for each in model.parameters()) - sum(sizes) / block_bytes)
    # Each card is filled to the same share, which leaves each the same share for activations.
    cards = sum(room for place, room in rooms.items() if place != last)
    share = min(1.0, (sum(sizes) + staying + len(rooms) * max(sizes)) / cards)
    left = {place: share * room - staying * (place == first) for place, room in rooms.items()}
    names, places = {module: name for name, module in model.named_modules()}, iter(rooms)
    place, found = next(places), dict[str, Place]()
    for block, size in zip(movable, sizes, strict=True):
        while left[place] < size and place != last:
            place = next(places)
        found[names[block]], left[place] = place, left[place] - size
    parents = {name.rsplit(".", cut)[0] for name in found for cut in range(1, name.count(".") + 1)} | {""}
    for parent in parents:
        module = model.get_submodule(parent)
        for own, _ in (
            *module.named_children(),
            *module.named_parameters(recurse=False),
            *module.named_buffers(recurse=False),
        ):
            if (name := f"{parent}.{own}".lstrip(".")) not in parents:
                found.setdefault(name, first)
    return found


def check_copies(devices: list[Any], copy: Callable[[torch.Tensor, Any], torch.Tensor] = torch.Tensor.to) -> None:
    """On some boards a copy from card to card arrives as noise, and nothing reports it."""
    sent = torch.arange(2**20, dtype=torch.float32)
    for source, target in permutations(devices, 2):
        if not copy(sent.to(source), target).cpu().equal(sent):
            raise error("tuning_changed.copies", source=source, target=target)
