"""The kit's parts. Each is the module of its name, imported only in the process that runs it."""

from typing import NamedTuple


class Part(NamedTuple):
    title: str
    seconds: int  # after which it is stopped. It also gets what the parts before it have left over.


# The most telling come first. All take half an hour at the most.
PARTS = {
    "main": Part("The main job: train, merge, deploy and ask", 120),
    "speed": Part("Serving: short and long prompts, sampling, and a hybrid", 280),
    "profile": Part("A training step: its speed, and where its time goes", 360),
    "nf4": Part("The main job on a base in NF4", 150),
    "memory": Part("The memory estimate against the peak", 120),
    "merges": Part("Honest and faulty merges against the drift allowance", 100),
    "tree": Part("The prefix tree against padded batches", 60),
    "peers": Part("Training against other tools", 330),
    "tests": Part("The tests that need a GPU", 280),
}
