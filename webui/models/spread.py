"""Lay a model over several devices. Only whole blocks of the language model move, so nothing is split inside one."""

from collections.abc import Callable, Collection
from itertools import chain, permutations
from typing import Any

import torch

from webui.core.problems import error

Place = int | str  # a card's number, "cpu" or "disk"
_TEST_COPY_VALUES = 2**20


def _parameter_count(module: torch.nn.Module) -> int:
    return sum(parameter.numel() for parameter in module.parameters())


def blocks(model: Any) -> list[Any]:
    """Returns the language model's transformer blocks."""
    module_lists = [module for module in model.get_decoder().modules() if isinstance(module, torch.nn.ModuleList)]
    largest = max(module_lists, key=_parameter_count)
    return list(largest)


def device_map(model: Any, capacities: dict[Place, int], block_bytes: float, other_bytes: float) -> dict[str, Place]:
    """Returns the `device_map` for `from_pretrained`. The model may be on the meta device.

    `capacities` has the bytes free in each place, and the last place takes whatever is left over. `block_bytes` and
    `other_bytes` are the size of one parameter, inside the blocks and outside them.

    The vision tower, the embeddings and the head stay together on the first device: models mix their outputs by
    indexing, which no hook moves between devices.
    """
    module_names = {module: name for name, module in model.named_modules()}
    movable = blocks(model)
    block_sizes = {module_names[block]: block_bytes * _parameter_count(block) for block in movable}
    other_parameters = _parameter_count(model) - sum(map(_parameter_count, movable))
    block_places = _place_blocks(block_sizes, other_bytes * other_parameters, capacities)
    first_place = next(iter(capacities))
    return block_places | dict.fromkeys(_names_outside(model, block_places), first_place)


def _place_blocks(block_sizes: dict[str, float], other_size: float, capacities: dict[Place, int]) -> dict[str, Place]:
    """Fills the places in order. All that is not a block takes `other_size` bytes of the first."""
    places = list(capacities)
    *cards, overflow = places
    # Each card is filled to the same share, which leaves each the same share for activations. The slack is for the
    # gap that whole blocks leave on each.
    slack = len(places) * max(block_sizes.values())
    needed = sum(block_sizes.values()) + other_size + slack
    share = min(1.0, needed / sum(capacities[card] for card in cards))
    bytes_left = {place: share * capacity for place, capacity in capacities.items()}
    bytes_left[places[0]] -= other_size

    block_places = {}
    next_places = iter(places)
    place = next(next_places)
    for name, size in block_sizes.items():
        while bytes_left[place] < size and place != overflow:
            place = next(next_places)
        block_places[name] = place
        bytes_left[place] -= size
    return block_places


def _names_outside(model: Any, block_names: Collection[str]) -> list[str]:
    """Returns the names of the largest modules, and of the loose tensors, that cover all of a model but its blocks."""
    ancestors = {""}
    for name in block_names:
        parts = name.split(".")
        ancestors.update(".".join(parts[:length]) for length in range(1, len(parts)))
    names = []
    for ancestor in ancestors:
        module = model.get_submodule(ancestor)
        members = chain(
            module.named_children(), module.named_parameters(recurse=False), module.named_buffers(recurse=False)
        )
        for member_name, _ in members:
            name = f"{ancestor}.{member_name}".lstrip(".")
            if name not in ancestors and name not in block_names:
                names.append(name)
    return names


def check_copies(devices: list[Any], copy: Callable[[torch.Tensor, Any], torch.Tensor] = torch.Tensor.to) -> None:
    """Checks that a copy between any two devices arrives intact. On some boards it is noise, and nothing reports it."""
    sent = torch.arange(_TEST_COPY_VALUES, dtype=torch.float32)
    for source, target in permutations(devices, 2):
        received = copy(sent.to(source), target).cpu()
        if not received.equal(sent):
            raise error("tuning_changed.copies", source=source, target=target)
