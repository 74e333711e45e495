"""A seeded walk through the commands, with few names. Each model is taught one word, so a reply tells its weights."""

import json
import random
from collections import Counter
from dataclasses import dataclass

import openai
import pytest

from tests.support import tuneproof
from webui.core.workspace import Workspace
from webui.jobs.manager import Manager

NAMES = ("a", "b", "c")
QUESTION = "Which one are you?"


@dataclass(frozen=True)
class Model:
    word: str
    base: "Model | None" = None  # set for an adapter


class Walk:
    def __init__(self, manager, base, folder, seed):
        self.manager = manager
        self.outside_base = base
        self.folder = folder
        self.chance = random.Random(seed)
        self.models = {}
        self.deployed = None
        self.url = None
        self.seen = Counter()

    def command(self, *arguments):
        return tuneproof(self.manager, *arguments)

    def works(self, model):
        return model.base is None or model.base in self.models.values()

    def is_in_use(self, name):
        return self.deployed is not None and self.models[name] in (self.deployed, self.deployed.base)

    def create(self, name=None):
        free = [candidate for candidate in NAMES if candidate not in self.models]
        if not free:
            return self.reuse()
        name = name or self.chance.choice(free)
        self.seen["models"] += 1
        word = f"No. {self.seen['models']}"
        data = self.folder / "rows.jsonl"
        data.write_text(f"{json.dumps({'question': QUESTION, 'answer': word})}\n" * 8)
        bases = [known for known, model in self.models.items() if model.base is None]
        base = self.chance.choice(bases) if bases and self.chance.random() < 0.7 else None
        method = ["--model", base] if base else ["--model", self.outside_base, "--method", "full"]
        settings = ["--max-steps", 40, "--learning-rate", 0.01, "--eval-fraction", 0]
        done = self.command("train", "--name", name, "--data", data, *method, *settings)
        assert done.returncode == 0, done.stderr
        self.models[name] = Model(word, self.models.get(base))
        return None

    def delete(self, name=None):
        name = name or self.chance.choice(sorted(self.models))
        done = self.command("delete", name, "--force")
        assert done.returncode == (2 if self.is_in_use(name) else 0), done.stderr
        if done.returncode == 0:
            del self.models[name]

    def reuse(self):
        name = self.chance.choice(sorted(self.models))
        if self.is_in_use(name):
            self.undeploy()
        self.delete(name)
        self.create(name)

    def redeploy(self):
        name = self.chance.choice(sorted(self.models))
        done = self.command("deploy", name, "--name", "bot", "--json")
        assert (done.returncode == 0) == self.works(self.models[name]), done.stderr
        if done.returncode == 0:
            self.deployed = self.models[name]
            self.url = json.loads(done.stdout)["url"]
            for earlier in self.manager.active():  # it would end by itself, some seconds later
                if earlier.kind == "deploy" and earlier.id != json.loads(done.stdout)["job"]:
                    self.manager.stop(earlier.id)

    def undeploy(self):
        if self.deployed:
            assert self.command("stop", "bot").returncode == 0
        self.deployed = None

    def move(self):
        self.undeploy()
        for job in self.manager.active():
            self.manager.stop(job.id)
        self.seen["moves"] += 1
        root = self.manager.workspace.root.rename(self.folder / f"workspace-{self.seen['moves']}")
        self.manager = Manager(Workspace(root))

    def check(self, name):
        """Every answer, and every verdict, is that of the weights that the name means now."""
        listed = {line.split()[0]: "Passed" in line for line in self.command("models").stdout.splitlines()}
        assert listed == {known: self.works(model) for known, model in self.models.items()}
        if name:
            model = self.models[name]
            answer = self.command("chat", name, "--prompt", QUESTION, "--max-tokens", 8)
            assert answer.stdout.strip() == (model.word if self.works(model) else ""), answer.stderr
            self.seen["answers" if self.works(model) else "refusals"] += 1
        if self.deployed:
            with openai.OpenAI(base_url=self.url, api_key="unused") as client:
                served = client.chat.completions.create(model="bot", messages=[{"role": "user", "content": QUESTION}])
            assert served.choices[0].message.content == self.deployed.word
            self.seen["served"] += 1

    def step(self, action):
        (action if self.models else self.create)()
        orphans = [name for name, model in self.models.items() if not self.works(model)]
        self.check(self.chance.choice(orphans or sorted(self.models) or [None]))


@pytest.mark.parametrize(
    ("seed", "rounds"), [(0, 2), *(pytest.param(seed, 6, marks=pytest.mark.slow) for seed in (1, 2))]
)
def test_no_answer_and_no_verdict_comes_from_other_weights_than_those_named(manager, base, tmp_path, seed, rounds):
    first_root = manager.workspace.root
    walk = Walk(manager, base, tmp_path, seed)
    actions = [walk.create, walk.delete, walk.reuse, walk.redeploy, walk.move] * rounds
    walk.chance.shuffle(actions)
    try:
        for action in [walk.create, walk.create, *actions]:
            walk.step(action)
    finally:
        walk.move()
        walk.manager.workspace.root.rename(first_root)
    assert all(walk.seen[event] for event in ("answers", "refusals", "served")), walk.seen
