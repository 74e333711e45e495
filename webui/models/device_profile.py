"""The sizes that suit each kind of device. They need no torch. `backend.py` has what differs in behaviour."""

import math
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class DeviceProfile:
    is_card: bool  # it has memory of its own
    runtime_bytes: float  # CUDA's context and workspaces, or the libraries

    # Training
    enough_tokens: int  # a larger micro-batch gains no speed. A CPU is at its best on few, and a card idles on them.
    few_tokens: int  # a smaller one loses more speed than recomputing its activations would
    tile_tokens: int  # that a long row's MLP takes at once
    logits_at_once: int
    vocabulary_slice: int  # wide enough to multiply at full speed, and on a CPU small enough to stay in its cache
    attention_block_tokens: int  # see forward/prefix_tree/tree_attention.py
    allocator_slack: float  # on activations
    nf4_allocator_slack: float  # on a CPU each layer's dequantized weights leave more holes
    # Of the activations, what checkpointing leaves beyond each layer's input and one whole layer. On a CPU that is
    # holes in the heap, and to give those back would double a step's time.
    checkpointing_waste: float
    generated_token_cost: float  # against one token of a prompt

    # Generation
    step_tokens: int  # in one forward pass
    serving_step_tokens: int  # the same where a new request waits for the step that is under way
    gathered_keys: int  # that one call of attention copies out of the KV cache
    step_bytes: int  # what such a step takes beside the weights and the cache
    cache_share: float  # of the free memory, that the KV cache may take. Other programs need a machine's memory too.
    idle_cache_bytes: float  # of prefixes that no request is using. A card's cache is reserved whole anyway.


CARD = DeviceProfile(
    is_card=True,
    runtime_bytes=0.9e9,
    enough_tokens=16_384,
    few_tokens=512,
    tile_tokens=4096,
    logits_at_once=2**27,
    vocabulary_slice=2**15,
    attention_block_tokens=192,
    allocator_slack=1.1,
    nf4_allocator_slack=1.1,
    checkpointing_waste=0,
    generated_token_cost=25,
    step_tokens=2048,
    serving_step_tokens=2048,
    gathered_keys=2**15,
    step_bytes=3 * 2**28,
    cache_share=0.95,
    idle_cache_bytes=math.inf,
)
CPU = DeviceProfile(
    is_card=False,
    runtime_bytes=0.55e9,
    enough_tokens=1024,
    few_tokens=256,
    tile_tokens=1024,
    logits_at_once=2**23,
    vocabulary_slice=2**11,
    attention_block_tokens=64,
    allocator_slack=1.5,
    nf4_allocator_slack=2.0,
    checkpointing_waste=0.25,
    generated_token_cost=5,
    step_tokens=1024,
    serving_step_tokens=96,
    gathered_keys=2**13,
    step_bytes=2**26,
    cache_share=0.5,
    idle_cache_bytes=2**29,
)
APPLE = replace(CPU, generated_token_cost=25, serving_step_tokens=512, cache_share=0.25)


def profile_of(device_id: str) -> DeviceProfile:
    """Takes a name such as "cuda:0", "mps" or "cpu"."""
    kind, _, _ = device_id.partition(":")
    return {"cuda": CARD, "mps": APPLE}.get(kind, CPU)
