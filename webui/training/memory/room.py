"""How the memory that the weights leave is spent: the size of a micro-batch, and what each one recomputes."""

from collections.abc import Iterator
from dataclasses import dataclass

from webui.forward.micro_batching import Recomputation
from webui.models.device_profile import DeviceProfile
from webui.training.config import TrainSpec

HOST_SHARE = 0.75  # of the machine's memory, that offloaded activations may take
_SAFE_SHARE = 0.7  # of the free memory, for activations. The rest is for the backward pass, logits and fragmentation.
# The size of a block that is computed again, with what its backward pass makes: as a multiple of what the block keeps,
# and with a tiled MLP as a multiple of what its attention keeps.
_BLOCKS_AT_WORK = 1.5
_ATTENTIONS_AT_WORK = 2.2
_PREFIXES_IN_A_MICRO_BATCH = 4  # in a smaller one, repeating the rows' shared prefix costs more than recomputing


@dataclass(frozen=True)
class Room:
    """The memory that is left for activations."""

    profile: DeviceProfile
    free_bytes: int  # beyond the weights, their gradients and the optimizer
    token_bytes: int  # what the backward pass needs kept of each token
    layers: int
    input_bytes: int  # of each token, what all blocks get as their inputs
    mlp_share: float = 0  # of `token_bytes`
    host_bytes: int = 0  # for offloaded inputs

    def kept_bytes(self, recomputation: Recomputation) -> float:
        """Returns what each token of a micro-batch takes at the peak."""
        if not recomputation.layers:
            return self.token_bytes
        at_work = _ATTENTIONS_AT_WORK * (1 - self.mlp_share) if recomputation.tile_tokens else _BLOCKS_AT_WORK
        # The two peaks do not coincide. Their sum leaves a margin for blocks of unequal size, as a hybrid's are.
        whole_blocks = self.layers - recomputation.layers + at_work
        whole_blocks += self.profile.checkpointing_waste * recomputation.layers
        return min(self.token_bytes, whole_blocks * self.token_bytes / self.layers + self.held_inputs(recomputation))

    def held_inputs(self, recomputation: Recomputation) -> float:
        """Returns the bytes of each token that the recomputed blocks keep on the device."""
        return (recomputation.layers - recomputation.offloaded) * self.input_bytes / self.layers

    def tokens(self, recomputation: Recomputation) -> int:
        """Returns the size of the largest micro-batch that fits."""
        return int(_SAFE_SHARE * self.free_bytes / self.kept_bytes(recomputation))

    def recomputation(self, checkpointing: str | None, tokens: int) -> Recomputation:
        """Returns the cheapest way for so many tokens to fit, or else the leanest."""
        ways = list(self._ways(checkpointing, tokens))
        return next((way for way in ways if tokens <= self.tokens(way)), min(ways, key=self.kept_bytes))

    def _ways(self, checkpointing: str | None, tokens: int) -> Iterator[Recomputation]:
        """Yields those that the option allows, from the fastest on."""
        if checkpointing not in ("on", "partial"):
            yield Recomputation()
            return
        yield from map(Recomputation, range(self.layers if checkpointing == "on" else 0, self.layers + 1))
        tile_tokens = self.profile.tile_tokens if tokens > 2 * self.profile.tile_tokens else None
        most_offloaded = min(self.layers, self.layers * self.host_bytes // (tokens * self.input_bytes))
        for offloaded in range(most_offloaded + 1):
            yield Recomputation(self.layers, tile_tokens, offloaded)


def size_micro_batches(spec: TrainSpec, room: Room, longest: int, shared: int = 0) -> TrainSpec:
    """Chooses the micro-batch's size in tokens, and activation checkpointing, where the user has not.

    Recomputing a block costs it a third more time. So where the smallest micro-batch would not fit without, each
    micro-batch recomputes only as many blocks as it must. `shared` is the prefix that each micro-batch computes anew.
    """
    tokens = spec.pass_tokens
    if tokens is None and spec.gradient_accumulation:
        tokens = spec.batch_size // spec.gradient_accumulation * longest
    kept_whole = room.tokens(Recomputation())
    checkpointing = spec.activation_checkpointing or ("partial" if (tokens or longest) > kept_whole else "off")
    if not tokens:
        # Room for a long prefix that the rows may share, and for several of their ends.
        wanted = max(room.profile.enough_tokens, 3 * longest // 2)
        worth_a_pass = max(room.profile.few_tokens, _PREFIXES_IN_A_MICRO_BATCH * shared)
        if checkpointing == "partial" and kept_whole >= worth_a_pass:
            tokens = min(wanted, kept_whole)  # a longer row goes alone, and the others recompute nothing
        else:
            fitting = kept_whole if checkpointing == "off" else room.tokens(Recomputation(room.layers))
            tokens = max(longest, min(wanted, fitting))
    return spec.changed(pass_tokens=tokens, activation_checkpointing=checkpointing)
