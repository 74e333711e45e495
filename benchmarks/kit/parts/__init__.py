"""The kit's parts. Each is the module of its name, imported only in the process that runs it."""

from typing import NamedTuple


class Part(NamedTuple):
    title: str
    seconds: int  # after which it is stopped. It also gets what the parts before it have left over.


# The most telling come first. All take 25 minutes at the most, and each three in a row under nine.
PARTS = {
    "main": Part("The main job: train, merge, deploy and ask", 170),
    "speed": Part("Serving: short and long prompts, sampling, and a hybrid", 180),
    "profile": Part("A training step: its speed, and where its time goes", 170),
    "nf4": Part("The main job on a base in NF4", 200),
    "memory": Part("The memory estimate against the peak", 170),
    "merges": Part("Honest and faulty merges against the drift allowance", 140),
    "tree": Part("The prefix tree against padded batches", 90),
    "peers": Part("Training against other tools", 150),
    "tests": Part("The tests that need a GPU", 200),
}
