"""Runs the manual's commands as its pages give them, on tiny random models."""

import json
import os
import re
import shlex
import subprocess
from itertools import pairwise
from pathlib import Path

import pytest
import typer

from tests import tiny
from tests.support import managed, need, tuneproof
from webui.cli.app import app

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = sorted([*ROOT.glob("*.md"), *DOCS.rglob("*.md")])
START = "start/command-line.md"
PLAIN_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TOOL_MODEL = "Qwen/Qwen3.5-0.8B"
# A tiny random model needs a higher rate and more steps than a pretrained one, most of all to spell out a call.
TINY_TRAINING = ["--learning-rate", "0.01", "--devices", "cpu"]
STEPS = 60
TOOL_STEPS = 200
# The first three set up the reader's shell. The last would talk to the Ollama of whoever runs the tests.
NOT_RUN = {"./run.sh", "source", "export", "ollama"}


def shell_commands(page):
    """Returns the words of each command in the page's `sh` blocks."""
    commands = []
    for block in re.findall(r"^```sh\n(.*?)^```", page.read_text("utf-8"), re.M | re.S):
        pending = ""
        for line in block.replace("\\\n", " ").splitlines(keepends=True):
            pending += line
            try:
                words = shlex.split(pending, comments=True)
            except ValueError:  # a quotation goes on in the next line
                continue
            pending = ""
            if words:
                commands.append(words)
        assert not pending, f"{page} leaves a quotation open"
    return commands


class Reader:
    """Follows pages in one workspace, and skips a command that an earlier page has run."""

    def __init__(self, manager, folder, tiny_models):
        self.manager = manager
        self.folder = folder
        self.tiny_models = tiny_models
        self.outputs = {}

    def follow(self, page):
        """Returns what each of the page's commands printed, in order."""
        printed = []
        for words in shell_commands(DOCS / page):
            if words[0] in NOT_RUN:
                continue
            command = shlex.join(words)
            if command not in self.outputs:
                self.outputs[command] = self.run(words)
            printed.append(self.outputs[command])
        return printed

    def run(self, words):
        program, *arguments = [self.filled_in(word) for word in words]
        if program == "curl":
            environment = os.environ | {"no_proxy": "127.0.0.1"}
            done = subprocess.run([program, *arguments], env=environment, capture_output=True, text=True)
        else:
            assert program == "tuneproof"
            if arguments[0] == "train":
                steps = TOOL_STEPS if TOOL_MODEL in words else STEPS
                arguments += [*TINY_TRAINING, "--max-steps", steps]
            done = tuneproof(self.manager, *arguments, cwd=self.folder)
        assert done.returncode == 0, f"{shlex.join(words)}\n{done.stdout}\n{done.stderr}"
        return done.stdout

    def filled_in(self, word):
        if "$URL" in word:  # the pages tell the reader to take it from what `deploy` printed
            url = re.search(r"http://\S+/v1", "".join(self.outputs.values()))[0]
            return word.replace("$URL", url)
        return str(self.tiny_models.get(word, word))

    def last_job(self, kind, name):
        return next(job for job in self.manager.recent() if job.id.startswith(f"{kind}-") and job.name == name)


@pytest.fixture(scope="module")
def reader(tmp_path_factory, base):
    folder = tmp_path_factory.mktemp("clone")
    for name in ("docs", "webui"):
        (folder / name).symlink_to(ROOT / name)
    tokenizer = tiny.real_template_tokenizer("qwen2_5")
    with_tools = tiny.make_model(tmp_path_factory.mktemp("with-tools"), tokenizer=tokenizer)
    tiny_models = {PLAIN_MODEL: base, TOOL_MODEL: with_tools}
    with managed(tmp_path_factory.mktemp("workspace")) as manager:
        reader = Reader(manager, folder, tiny_models)
        reader.follow(START)  # it names its jobs by their numbers in a new workspace
        yield reader


def message_in(printed):
    return json.loads(printed)["choices"][0]["message"]


def test_the_start_page_leads_from_a_spreadsheet_to_an_endpoint(reader):
    preview, trained, merged, deployed, reply, _scores, jobs, stopped = reader.follow(START)
    assert "⟦Team: billing" in preview
    for summary in (trained, merged, deployed):
        assert "Passed" in summary
    assert message_in(reply)["content"].startswith("Team: ")
    assert reader.last_job("eval", "tickets").state.metrics["rows"] == 39
    assert re.search(r"deploy-3 +Running", jobs)
    assert "Stopped" in stopped


def test_the_chinese_start_page_has_the_same_commands():
    assert shell_commands(DOCS / "start/command-line.zh-CN.md") == shell_commands(DOCS / START)


def test_the_tickets_guide_scores_the_model_on_a_test_file(reader):
    _trained, scores, survey = reader.follow("guides/classify-tickets.md")
    assert "Exact match" in scores
    assert reader.last_job("eval", "tickets").state.metrics["rows"] == 12
    assert "4 labels" in survey


def test_the_table_guide_writes_a_workbook(reader):
    _trained, predicted = reader.follow("guides/run-over-a-table.md")
    assert "Rows answered: 12 of 12" in predicted and (reader.folder / "routed.xlsx").is_file()


def test_the_json_guide_gets_an_object_that_follows_its_schema(reader):
    *_, reply = reader.follow("guides/extract-json.md")
    assert list(json.loads(message_in(reply)["content"])) == ["item", "quantity"]


def test_the_columns_guide_builds_the_row_that_it_shows(reader):
    _, dumped = reader.follow("guides/choose-columns.md")
    page = (DOCS / "guides/choose-columns.md").read_text("utf-8")
    question, answer = json.loads(dumped.splitlines()[0])["messages"]
    assert f"```text\n{question['content']}\n```" in page
    assert f"`{answer['content']}`" in page


@pytest.mark.slow
def test_the_tools_guide_gets_a_parsed_call(reader):
    *_, reply = reader.follow("guides/teach-tool-calls.md")
    (call,) = message_in(reply)["tool_calls"]
    assert call["function"]["name"] == "check_stock"
    assert list(json.loads(call["function"]["arguments"])) == ["item"]


def test_the_ollama_guide_exports_a_modelfile_that_passes_in_ollama(reader):
    need("ollama", "llama-server", "llama-quantize")
    page = "guides/run-in-ollama.md"
    reader.follow(page)
    assert reader.last_job("export", "tickets-gguf").result.also_checked["Ollama"].verdict == "pass"
    create = next(words for words in shell_commands(DOCS / page) if words[:2] == ["ollama", "create"])
    assert (reader.manager.workspace.root / create[-1].removeprefix("~/.tuneproof/")).is_file()


def test_the_guide_to_checking_passes_a_folder_without_a_reference_and_warns_of_a_url(reader):
    reader.follow("guides/extract-json.md")
    reader.follow("guides/check-a-merge.md")
    of_url, of_folder = [job.state.report for job in reader.manager.recent() if job.id.startswith("verify-")]
    assert (of_folder.verdict, of_folder.reference) == ("pass", "disk")
    assert (of_url.verdict, of_url.checks["kept"].status) == ("warn", "pass")


def tuneproof_commands(page):
    """Returns the arguments of each `tuneproof` or `./run.sh` command on the page, in a block or in a sentence."""
    in_sentences = re.findall(r"`((?:tuneproof|\./run\.sh)\s[^`]+)`", page.read_text("utf-8"))
    found = []
    for words in shell_commands(page) + [shlex.split(text) for text in in_sentences]:
        while re.match(r"\w+=", words[0]):  # a variable that is set for the command
            words = words[1:]
        program, *arguments = words
        is_for_the_script = program == "./run.sh" and arguments[:1] in ([], ["test"], ["install"])
        if program in ("tuneproof", "./run.sh") and not is_for_the_script:
            found.append(arguments)
    return found


def unknown_words(arguments):
    """Returns the subcommand or the flags that `tuneproof` does not have."""
    command = typer.main.get_command(app)
    rest = list(arguments)
    while rest and hasattr(command, "commands") and not rest[0].startswith("-"):
        name = rest.pop(0)
        if name.isupper():  # a placeholder
            return []
        if name not in command.commands:
            return [name]
        command = command.commands[name]
    known = {"--help"} | {flag for parameter in command.params for flag in parameter.opts}
    own_words = [word for previous, word in pairwise(["", *rest]) if previous != "--slurm-flags"]
    return [word for word in own_words if word.startswith("--") and word not in known]


def test_a_misspelled_command_or_flag_is_noticed():
    assert unknown_words(["trian", "--name", "a"]) == ["trian"]
    assert unknown_words(["keys", "revoke", "a"]) == ["revoke"]
    assert unknown_words(["merge", "a", "--name", "b", "--epochs", "1"]) == ["--epochs"]


def test_every_command_and_flag_in_the_manual_exists():
    commands = [(page, arguments) for page in PAGES for arguments in tuneproof_commands(page)]
    assert len(commands) > 50
    assert [(page.name, word) for page, arguments in commands for word in unknown_words(arguments)] == []
