"""The kit's parts. Each is the module of its name, imported only in the process that runs it."""

# The most telling come first.
TITLES = {
    "main": "The main job: train, merge, deploy and ask",
    "merges": "Honest and faulty merges against the drift allowance",
    "tree": "The prefix tree against padded batches",
    "memory": "The memory estimate against the peak",
    "nf4": "The main job on a base in NF4",
    "speed": "Training and serving speed",
    "profile": "Where a training step's time goes",
    "peers": "Training against other tools",
    "tests": "The tests that need a GPU",
}
