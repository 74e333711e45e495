"""A name's versions: which one answers, the gate before a new one, the way back, and what was asked of them."""

import json
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import openai
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.kinds.deploy.test_deployments import TURNS
from tests.support import (
    EN,
    SYSTEM,
    codes,
    copy_models,
    edit_json,
    fix_of,
    managed,
    run,
    settle,
    tiny_training,
    tuneproof,
    wait_for,
)
from tests.training.test_scores import tickets, write
from webui.core.problems import ProblemError
from webui.data.dataset import read_beginning
from webui.data.options import DataOptions
from webui.kinds.deploy import logged
from webui.kinds.deploy.result import ChangedRow, GateResult
from webui.kinds.deploy.spec import DeploySpec
from webui.kinds.deploy.versions import rollback_spec
from webui.serve.gateway import request_log
from webui.serve.gateway.request_log import LoggedChat, RequestLog
from webui.system.keys import Keys
from webui.training.analysis.review import Decision

PARCEL = [{"role": "user", "content": "Ticket 400: my parcel"}]
CLIENTS = 4


@pytest.fixture(scope="module")
def rivals(tmp_path_factory, base):
    """`good` routes every ticket. `worse` has learned a wrong team for parcels, which are a quarter of them."""
    root = tmp_path_factory.mktemp("rivals")
    rows = tickets(160)
    mistaken = [(question, answer.replace("delivery", "returns")) for question, answer in rows]
    with managed(root / "workspace") as manager:
        for name, its_rows in (("good", rows), ("worse", mistaken)):
            assert run(manager, tiny_training(base, name, data=write(root / f"{name}.json", its_rows))).went_well
        yield manager


def client_of(job, key="unused"):
    return openai.OpenAI(base_url=job.result.url, api_key=key, max_retries=0)


def who_answers(client, **options):
    raw = client.chat.completions.with_raw_response.create(model="router", messages=PARCEL, **options)
    reply = raw.parse().choices[0].message.content
    return raw.headers["x-tuneproof-version"], raw.headers["x-tuneproof-model"], reply


@contextmanager
def under_load(client):
    """Yields the replies that several clients get, one request after another. Any failure is raised at the end."""
    replies = []
    is_over = threading.Event()

    def keep_asking():
        while not is_over.is_set():
            replies.append(who_answers(client))
            time.sleep(0.05)

    with ThreadPoolExecutor(CLIENTS) as pool:
        askers = [pool.submit(keep_asking) for _ in range(CLIENTS)]
        try:
            yield replies
        finally:
            is_over.set()
    for asker in askers:
        asker.result()


def test_a_worse_model_is_held_back_and_a_rollback_under_load_loses_no_request(manager, rivals, tmp_path):
    copy_models(rivals, manager, "good", "worse")
    gate = write(tmp_path / "gate.json", tickets(240)[200:])
    first = run(manager, DeploySpec(model="good", name="router", gate=gate))
    assert [problem.key for problem in first.state.problems] == ["gate.alone"]
    client = client_of(first)
    good, worse = ("1", "good", "delivery"), ("2", "worse", "returns")

    with under_load(client) as replies:
        held = run(manager, DeploySpec(model="worse", name="router", gate=gate))
    assert (held.status, codes(held)[0], set(replies)) == ("failed", "gate", {good})
    figures = {"rows": 40, "score": 0.75, "live_score": 1, "better": 0, "worse": 10, "within_noise": False}
    assert figures.items() <= held.state.metrics.items() and held.public(EN)["verdict"] is None
    assert {(row.live_reply, row.new_reply) for row in held.result.gate.changed} == {("delivery", "returns")}
    assert "75%, against 100% for the live version (good)" in "\n".join(held.result.summary(held.state, EN))

    with under_load(client) as replies:
        second = run(manager, fix_of(held.state.problems[0]))
        wait_for(lambda: not manager.get(first.id).active)
        assert who_answers(client) == worse
        done = tuneproof(manager, "rollback", "router", "--json")
        wait_for(lambda: not manager.get(second.id).active)
    assert set(replies) == {good, worse} and who_answers(client) == good

    printed = json.loads(done.stdout)
    assert (printed["version"], printed["served_model"], printed["verdict"]) == (1, "good", "pass")
    [listed] = client.models.list()
    assert (listed.id, listed.version, listed.served_model) == ("router", 1, "good")
    assert "Version 1: good" in tuneproof(manager, "jobs").stdout
    again = tuneproof(manager, "rollback", "router", "--json")
    assert (again.returncode, json.loads(again.stdout)["problems"][0]["code"]) == (2, "no_rollback")


def test_a_better_model_passes_its_gate_and_no_rollback_serves_other_files(manager, rivals, tmp_path):
    old = copy_models(rivals, manager, "good", "worse")
    run(manager, DeploySpec(model="worse", name="router"))
    gate = write(tmp_path / "gate.json", tickets(180)[140:])
    job = run(manager, DeploySpec(model="good", name="router", gate=gate))
    assert (job.state.metrics["better"], job.state.metrics["worse"]) == (10, 0)
    assert who_answers(client_of(job)) == ("2", "good", "delivery")

    assert rollback_spec("router", manager.workspace).model == "worse"
    shutil.rmtree(old)
    shutil.copytree(old.with_name("good"), old)
    edit_json(old / "adapter_config.json", lora_alpha=3)
    for name, key in (("router", "no_rollback.changed"), ("../router", "no_rollback.unknown")):
        with pytest.raises(ProblemError) as refused:
            rollback_spec(name, manager.workspace)
        assert refused.value.problem.key == key


@pytest.mark.parametrize(
    ("rows", "right", "live_right", "obstacle"),
    [
        (10, 5, 10, "unproved"),
        (40, 39, 40, "unproved"),
        (400, 398, 400, None),
        (400, 390, 400, "worse"),
        (10, 10, 10, None),
        (10, 1, 0, None),
        (10, 0, 0, "blind"),
    ],
)
def test_only_a_version_that_is_shown_to_be_about_as_good_passes(rows, right, live_right, obstacle):
    texts = dict.fromkeys(("prompt", "wanted", "live_reply", "new_reply"), "")
    compared = [ChangedRow(line=row, score=row < right, live_score=row < live_right, **texts) for row in range(rows)]
    assert GateResult.of(compared, "exact_match", "old").obstacle == obstacle


def test_rows_that_only_the_new_version_was_trained_on_do_not_count(manager, rivals, base, tmp_path):
    copy_models(rivals, manager, "good")
    run(manager, DeploySpec(model=str(base), name="router"))
    held = run(manager, DeploySpec(model="good", name="router", gate=write(tmp_path / "old.json", tickets(12))))
    assert held.state.problems[0].key == "gate.trained"
    job = run(manager, DeploySpec(model="good", name="router", gate=write(tmp_path / "g.json", tickets(180)[140:])))
    [overlap] = job.state.problems
    assert job.serving and job.state.metrics["rows"] == 40 - overlap.params["count"] < 30


def test_a_gate_is_not_skipped_for_a_version_that_is_not_running(manager, rivals, tmp_path):
    copy_models(rivals, manager, "good", "worse")
    gate = write(tmp_path / "gate.json", tickets(240)[200:])
    first = run(manager, DeploySpec(model="good", name="router", gate=gate))
    manager.stop(first.id)
    wait_for(lambda: not manager.get(first.id).active)
    held = run(manager, DeploySpec(model="worse", name="router", gate=gate))
    assert (held.status, held.state.problems[0].key) == ("failed", "gate.absent")
    assert settle(manager, manager.resume(first.id)).serving


def test_a_gate_that_could_tell_nothing_is_refused_at_once(manager, rivals, tmp_path):
    copy_models(rivals, manager, "good")
    with pytest.raises(ProblemError) as refused:
        manager.submit(DeploySpec(model="good", gate=write(tmp_path / "few.json", tickets(9))))
    assert refused.value.problem.key == "gate.few_rows"


def metrics_of(job, key):
    response = httpx.get(job.result.url.removesuffix("v1") + "metrics", headers={"authorization": f"Bearer {key}"})
    response.raise_for_status()
    return {
        (sample.name, *sorted(sample.labels.values())): sample.value
        for family in text_string_to_metric_families(response.text)
        for sample in family.samples
    }


def test_metrics_count_what_clients_saw_and_nothing_is_logged_unasked(manager, trained):
    copy_models(trained, manager, "merged")
    key = Keys(manager.workspace).add("scraper")
    job = run(manager, DeploySpec(model="merged"))
    chat = client_of(job, key).chat.completions
    with pytest.raises(httpx.HTTPStatusError, match="401"):
        metrics_of(job, "wrong")
    before = metrics_of(job, key)

    tokens = sum(chat.create(model="merged", messages=TURNS).usage.completion_tokens for _ in range(3))
    with pytest.raises(openai.BadRequestError, match="--log-requests"):
        chat.create(model="merged", messages=TURNS, store=True)

    def gained(*series):
        return metrics_of(job, key).get(series, 0) - before.get(series, 0)

    wait_for(lambda: gained("tuneproof_requests_total", "1", "200", "merged") == 3, 30)
    assert gained("tuneproof_requests_total", "1", "400", "merged") == 1
    assert gained("tuneproof_completion_tokens_total", "1", "merged") == tokens
    now = metrics_of(job, key)
    assert (now["tuneproof_up", "1", "merged", "merged"], now["tuneproof_replies_in_progress", "1", "merged"]) == (1, 0)
    assert not (manager.workspace.root / "requests.db").exists()


def test_logged_requests_of_every_sort_become_a_file_to_train_on(manager, rivals):
    copy_models(rivals, manager, "worse")
    job = run(manager, DeploySpec(model="worse", name="router", log_requests=True))
    assert logged.to_review("router", manager.workspace) == []  # the check's own requests are not among them
    client = client_of(job)
    who_answers(client, store=True)
    card = [{"role": "user", "content": "Ticket 401: my card"}]
    list(client.chat.completions.create(model="router", messages=card, stream=True))
    client.responses.create(model="router", input="Ticket 402: my password")

    password, card, parcel = wait_for(lambda: len(rows := logged.to_review("router", manager.workspace)) == 3 and rows)
    assert [row.answer for row in (parcel, card, password)] == ["returns", "billing", "account"]
    decisions = [
        Decision(index=parcel.index, choice="keep", answer="delivery"),
        Decision(index=card.index, choice="keep", answer="billing"),
        Decision(index=password.index, choice="drop"),
    ]
    version = logged.reviewed_file("router", decisions, manager.workspace)
    rows = read_beginning(DataOptions(data=str(version.file))).rows
    assert [[turn["content"] for turn in row.messages] for row in rows] == [
        ["Ticket 400: my parcel", "delivery"],
        ["Ticket 401: my card", "billing"],
    ]
    assert (version.changed, version.dropped, logged.to_review("router", manager.workspace)) == (1, 1, [])


def test_a_name_logs_through_a_redeploy_and_a_rollback_until_that_is_stopped(manager, trained):
    copy_models(trained, manager, "tuned", "merged")
    run(manager, DeploySpec(model="tuned", name="router", log_requests=True))
    run(manager, DeploySpec(model="merged", name="router"))
    who_answers(client_of(run(manager, rollback_spec("router", manager.workspace))))
    [entry] = wait_for(lambda: RequestLog(manager.workspace).entries("router", reviewed=False), 30)
    assert entry.exchange.messages == [{"role": "system", "content": SYSTEM}, *PARCEL]

    stopped = run(manager, DeploySpec(model="merged", name="router", stop_logging=True))
    with pytest.raises(openai.BadRequestError, match="stores nothing"):
        who_answers(client_of(stopped), store=True)


def test_a_correction_or_a_drop_holds_for_every_copy_of_a_logged_question(manager):
    for question in "aabbc":
        messages = [{"role": "user", "content": question}]
        reply = {"role": "assistant", "content": "first"}
        exchange = LoggedChat(served_model="m", messages=messages, tools=None, reply=reply, is_cut=False)
        RequestLog(manager.workspace).add("router", "deploy-1", exchange)
    decisions = [Decision(index=number, choice="keep", answer="first") for number in range(1, 6)]
    decisions[0].answer = "second"
    decisions[3].choice = "drop"
    version = logged.reviewed_file("router", decisions, manager.workspace)
    rows = [
        [turn["content"] for turn in json.loads(line)["messages"]] for line in version.file.read_text().splitlines()
    ]
    assert rows == [["a", "second"], ["a", "second"], ["c", "first"]]


def test_the_log_keeps_the_newest_within_its_size_and_age_and_is_private(manager, monkeypatch):
    log = RequestLog(manager.workspace)

    def exchange(text):
        return LoggedChat(served_model="m", messages=[], tools=None, reply={"content": text}, is_cut=False)

    def kept():
        return [entry.exchange.reply["content"] for entry in log.entries("a", reviewed=False)]

    monkeypatch.setattr(request_log, "MAX_BYTES", 3 * len(exchange("secret 0").model_dump_json()))
    for number in range(5):
        log.add("a", "deploy-1", exchange(f"secret {number}"))
    assert kept() == ["secret 4", "secret 3", "secret 2"]

    later = time.time() + request_log.MAX_DAYS * 86400 + 1
    monkeypatch.setattr(time, "time", lambda: later)
    log.expire()
    file = manager.workspace.root / "requests.db"
    assert b"secret" not in file.read_bytes() and file.stat().st_mode & 0o077 == 0
