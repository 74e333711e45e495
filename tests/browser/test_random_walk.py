"""Whatever was done before, in this browser tab or another, a button starts or saves what the screen shows."""

import json
import random
import re
from collections import Counter
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.browser.driver import choose, drop, fill, open_model, open_tab, press, slow_down, type_into, unfold, upload
from tests.support import run, wait_for
from tests.training.test_scores import tickets, write
from webui.kinds.deploy.spec import DeploySpec

STEPS = 50
MODELS = ("tuned", "merged")
# Notes each box's text at the moment of a click, when answers to earlier actions may still be on their way.
WATCH = """document.addEventListener("click", ({ target }) => {
    const boxes = [...target.closest(".tp-split")?.querySelectorAll("input, textarea") ?? []];
    const label = (box) => box.ariaLabel ?? box.closest("label")?.querySelector("[data-testid=block-info]")?.innerText;
    window.onScreen = Object.fromEntries(boxes.reverse().map((box) => [label(box)?.trim(), box.value]));
}, true)"""
# For each form: where it is, its button, and the field behind each of its labels.
FORMS = {
    "train": ("#train-tab", "Start training", {"Data": "data", "Base model": "model", "Name": "name"}),
    "merge": ("#merge-tab", "Merge and check", {"Adapter": "adapter", "Name": "name"}),
    "predict": ("#predict-tab", "Run it over the table", {"Model": "model", "Table": "data"}),
    "eval": ("#eval-screen", "Evaluate", {"Model": "model", "Data": "data"}),
}


class Walker:
    def __init__(self, page, manager, files, chance, done):
        self.page, self.manager, self.files, self.chance, self.done = page, manager, files, chance, done

    def model(self):
        return self.chance.choice(MODELS)

    def name(self):
        return f"n{self.chance.randrange(10**6)}"

    def sometimes(self, *actions):
        for action in self.chance.sample(actions, len(actions)):
            if self.chance.random() < 0.6:
                action()

    def start(self, kind):
        place, button, fields = FORMS[kind]
        form = self.page.locator(place)
        before = len(self.manager.recent((kind,)))
        with self.page.expect_response(lambda response: '"job' in "".join(self.attempts_in(response))):
            press(form, button)
        shown = self.page.evaluate("onScreen")
        started = self.manager.recent((kind,))[: len(self.manager.recent((kind,))) - before]
        for job in started:
            self.manager.stop(job.id)
            for label, field in fields.items():
                text = shown[label].partition(" · ")[0].replace("The rows held out in training", "")
                assert Path(getattr(job.spec, field) or "").name == Path(text).name, (kind, label)
            self.done[kind] += 1

    @staticmethod
    def attempts_in(response):
        if not response.url.partition("?")[0].endswith("/run/predict"):
            return []
        return [part for part in response.json().get("data", ()) if isinstance(part, str) and '"values"' in part]

    def train(self):
        page = self.page
        open_tab(page, "Train")
        tab = page.locator("#train-tab")
        type_into(tab, "Base model", self.model())
        self.sometimes(
            lambda: drop(page, self.chance.choice(self.files)),
            lambda: fill(tab.get_by_label("Name", exact=True), self.name()),
            lambda: choose(tab, "Data", re.compile(Path(self.chance.choice(self.files)).name)),
        )
        self.start("train")

    def clone(self):
        press(open_model(self.page, self.model()), "Change settings and train again")
        expect(self.page.locator("#train-tab")).to_be_visible()
        self.start("train")

    def merge(self):
        press(open_model(self.page, "tuned"), "Merge it")
        self.sometimes(lambda: fill(self.page.locator("#merge-tab").get_by_role("textbox", name="Name"), self.name()))
        self.start("merge")

    def use(self):
        kind, button = self.chance.choice([("predict", "Run it over a table"), ("eval", "Evaluate it")])
        press(open_model(self.page, self.model()), button)
        form = self.page.locator(FORMS[kind][0])
        self.sometimes(
            lambda: upload(form, "Upload a file", self.chance.choice(self.files)),
            lambda: choose(form, "Model", re.compile(f"^\\W*{self.model()} · (adapter|merged)")),
        )
        self.start(kind)

    def correct(self):
        open_tab(self.page, "Chat")
        chat = self.page.locator("#chat-tab")
        choose(chat, "Model", "deployed")
        question, answer, name = self.name(), self.name(), self.name()
        fill(chat.get_by_placeholder("Type a message"), question)
        press(chat, "Send")
        if not chat.get_by_label("Dataset").is_visible():
            unfold(chat, "Teach it a better reply")
        fill(chat.get_by_label("What it should have said"), answer)
        fill(chat.get_by_label("Dataset"), name)
        expect(chat.get_by_test_id("user").last).to_have_text(question)
        expect(chat.get_by_role("button", name="Retry")).to_be_enabled()
        asked = chat.get_by_test_id("user").all_inner_texts()
        press(chat, "Save the correction")
        file = self.manager.workspace.datasets / f"chat/{name}.jsonl"
        wait_for(file.exists, 60)
        messages = json.loads(file.read_text())["messages"]
        assert [each["content"] for each in messages if each["role"] == "user"] == [text.strip() for text in asked]
        assert messages[-1]["content"] == answer
        self.done["saved"] += 1

    def reload(self):
        self.page.reload()
        expect(self.page.locator("#train-panel .tp-job")).to_be_visible()


@pytest.mark.slow
@pytest.mark.parametrize("seed", [1])
def test_a_random_walk_starts_and_saves_only_what_is_on_screen(with_models, blank_page, url, manager, tmp_path, seed):
    run(manager, DeploySpec(model="merged", name="live"))
    files = [write(tmp_path / name, tickets(count)) for name, count in (("first.json", 12), ("second.json", 20))]
    for file in files:
        manager.workspace.keep_dataset(Path(file))
    chance = random.Random(seed)
    done = Counter()
    blank_page.context.add_init_script(WATCH)
    walkers = [Walker(page, manager, files, chance, done) for page in (blank_page, blank_page.context.new_page())]
    for walker in walkers:
        walker.page.goto(url)
        expect(walker.page.locator("#train-panel .tp-job")).to_be_visible()
    slow_down(walkers[1].page, 150)
    actions = [
        Walker.train,
        Walker.train,
        Walker.clone,
        Walker.merge,
        Walker.use,
        Walker.use,
        Walker.correct,
        Walker.reload,
    ]
    for _ in range(STEPS):
        chance.choice(actions)(chance.choice(walkers))
    assert done.keys() == {*FORMS, "saved"}
    assert len(manager.recent(tuple(FORMS))) - len(MODELS) == done.total() - done["saved"]
