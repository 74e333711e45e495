"""A tiny model is put to work: over tables, behind a target accuracy, and through an update."""

import json
import os
import signal
import sqlite3
from contextlib import closing

import httpx
import openai
import openpyxl
import pandas as pd
import pytest

import tuneproof as package
from tests.kinds.deploy.test_releases import client_of
from tests.kinds.predict.test_tables import csv_of, workbook
from tests.support import EN, codes, managed, pipeline, run, settle, tiny_training, tuneproof, wait_for
from tests.training.test_scores import tickets
from webui.core.problems import ProblemError
from webui.data.options import DataOptions
from webui.data.snapshot import job_rows
from webui.kinds.deploy.spec import DeploySpec
from webui.kinds.predict.corrections import corrected_file
from webui.kinds.predict.spec import PredictSpec
from webui.kinds.train.recipe import retraining
from webui.kinds.update.spec import UpdateSpec
from webui.models.folder import read_card
from webui.serve.gateway import traffic
from webui.training.analysis.review import Decision, read_doubts

TEMPLATE = "{subject}: {body}"
OFF_SUBJECT = ("zzz qqq", "??? !!!")


def as_cells(rows):
    return [(*question.split(": "), answer) for question, answer in rows]


def table(file, rows, header=("subject", "body", "team")):
    pd.DataFrame(rows, columns=header[: len(rows[0])]).to_csv(file, index=False)
    return str(file)


def train_router(manager, base, root, **settings):
    data = table(root / "tickets.csv", as_cells(tickets(240)))
    options = {"prompt_template": TEMPLATE, "answer_column": "team", "eval_fraction": 0.25, "score": "exact_match"}
    jobs = pipeline(manager, tiny_training(base, "router", data=data, **options | settings))
    assert jobs[-1].went_well, jobs[-1].log_tail()
    return jobs


@pytest.fixture(scope="module")
def routing(tmp_path_factory, base):
    """The adapter `router`, whose merged model serves that name."""
    root = tmp_path_factory.mktemp("routing")
    with managed(root / "workspace") as manager:
        train_router(manager, base, root, deploy=True)
        yield manager


def test_a_table_comes_back_with_predictions_and_the_unsure_rows_can_be_corrected(routing, tmp_path):
    new = as_cells(tickets(248)[240:])
    rows = [[f"{number:03}", body, subject, "x"] for number, (subject, body, _) in enumerate(new)]
    rows += [[], ["008", *OFF_SUBJECT, "x"], ["009", "long " * 9000, "Ticket 1", "x"]]
    file = tmp_path / "new.csv"
    file.write_text("id,body,subject,prediction\n" + "".join(",".join(row) + "\n" for row in rows))
    output = tmp_path / "out.csv"
    arguments = ("predict", "router-merged", "--data", file, "--output", output, "--target-accuracy", "0.9", "--json")
    done = tuneproof(routing, *arguments)
    assert done.returncode == 0, done.stderr

    header, *written = csv_of(output)
    assert header == ["id", "body", "subject", "prediction", "prediction_2", "confidence", "unsure", "error"]
    assert [row[:4] for row in written] == [row or [""] * 4 for row in rows]
    assert [row[4] for row in written[:8]] == [team for _, _, team in new]
    *sure, blank, off_subject, too_long = written
    assert [row[6] for row in sure].count("False") >= 6 and min(float(row[5]) for row in sure) > 0.9
    assert off_subject[6] == "True" and "empty" in blank[7] and "Line 12 of new.csv" in too_long[7]
    job = routing.get(json.loads(done.stdout)["job"])
    assert (job.state.metrics["failed"], job.state.metrics["blank"]) == (1, 1)
    assert "90% accuracy" in done.stderr and "bad_row" in codes(job)

    again = tuneproof(routing, *arguments)
    assert (again.returncode, csv_of(output)[1:]) == (2, written) and "exists already" in again.stderr

    doubts = read_doubts(job.folder)
    assert doubts[0].prompt == "??? !!!: zzz qqq"
    decisions = [Decision(index=doubt.index, choice="drop") for doubt in doubts[1:]]
    version = corrected_file(
        job.folder, "new", [Decision(index=0, choice="keep", answer="other"), *decisions], routing.workspace
    )
    assert [turn["content"] for turn in json.loads(version.file.read_text())["messages"]] == [doubts[0].prompt, "other"]


@pytest.mark.parametrize(
    ("options", "key"),
    [
        ({"output": "in.csv"}, "name_taken.output"),
        ({"output": "out.txt"}, "invalid_option.table_format"),
        ({"output": "none/out.csv"}, "invalid_option.output_folder"),
        ({"target_accuracy": 0.999}, "no_calibration.too_high"),
        ({"data": "other.csv"}, "ambiguous_columns.trained"),
    ],
)
def test_what_cannot_work_is_refused_before_the_model_is_loaded(routing, tmp_path, monkeypatch, options, key):
    monkeypatch.chdir(tmp_path)
    table(tmp_path / "in.csv", [OFF_SUBJECT])
    table(tmp_path / "other.csv", [OFF_SUBJECT], ("id", "body"))
    with pytest.raises(ProblemError) as refused:
        routing.submit(PredictSpec(**{"model": "router", "data": "in.csv"} | options))
    assert refused.value.problem.key == key


@pytest.mark.real_processes  # a forked engine could not be found by its environment, and would outlive the tests
def test_a_workbook_is_whole_after_a_kill_and_no_row_is_asked_twice(routing, tmp_path):
    count = 600
    rows = [[f"{number:03}", f"Ticket {number}", "my parcel 包裹"] if number % 50 else [] for number in range(1, count)]
    file = workbook(tmp_path / "new.xlsx", [["id", "subject", "body"], *rows])
    job = routing.submit(PredictSpec(model="router", data=str(file), output=str(tmp_path / "out.xlsx")))
    wait_for(lambda: routing.get(job.id).result.first_rows)
    os.kill(routing.get(job.id).pid, signal.SIGKILL)
    assert settle(routing, job).resumable and not (tmp_path / "out.xlsx").exists()
    with closing(sqlite3.connect(job.folder / "predictions.db")) as saved:
        [(saved_rows,)] = saved.execute("SELECT count(*) FROM outcomes")
    asked_before = job.log.read_text().count("tokens in")

    assert settle(routing, routing.resume(job.id)).went_well
    asked_rows = len([row for row in rows if row])
    assert 0 < saved_rows < asked_rows == saved_rows + job.log.read_text().count("tokens in") - asked_before
    _, *written = openpyxl.load_workbook(tmp_path / "out.xlsx").active.values
    assert [list(row[:3]) for row in written] == [row or [None] * 3 for row in rows]
    assert all(bool(row[3]) == bool(row[0]) for row in written)


def test_a_data_frame_comes_back_as_one(routing, monkeypatch):
    monkeypatch.setenv("TUNEPROOF_HOME", str(routing.workspace.root))
    frame = pd.DataFrame(as_cells(tickets(4)), columns=["subject", "body", "team"], index=[9, 9, 3, 1])
    frame["day"] = pd.Timestamp("2026-01-01")
    deployment = next(job for job in routing.active() if job.kind == "deploy")
    predicted = package.predict(deployment.id, frame)
    pd.testing.assert_frame_equal(predicted[frame.columns], frame)
    assert list(predicted["prediction"]) == list(frame["team"]) and predicted["confidence"].between(0.9, 1).all()


def test_json_gets_a_column_for_each_field_and_free_text_no_confidence(manager, trained, base, tmp_path):
    rows = [(question, json.dumps({"team": team, "urgent": team == "billing"})) for question, team in tickets(80)]
    data = table(tmp_path / "rows.csv", rows, ("question", "answer"))
    assert run(manager, tiny_training(base, "fields", data=data, max_steps=100)).went_well
    job = run(manager, PredictSpec(model="fields", data=data, output=str(tmp_path / "out.parquet")))
    predicted = pd.read_parquet(job.state.output)
    assert list(predicted.columns) == ["question", "answer", "prediction", "confidence", "team", "urgent"]
    assert predicted["urgent"].dtype == bool and list(predicted["team"]) == [team for _, team in tickets(80)]

    job = run(manager, PredictSpec(model=str(trained.workspace.models / "merged"), data=data, format="jsonl"))
    assert job.result.is_calibrated is False and pd.read_json(job.state.output, lines=True)["confidence"].isna().all()


def test_a_deployment_declines_what_it_is_unsure_of_in_every_form_and_counts_it(routing):
    job = run(routing, DeploySpec(model="router", name="careful", target_accuracy=0.9))
    client = client_of(job)

    def logprob(row):
        asked = {"messages": [{"role": "user", "content": row[0]}], "extra_body": {"decline_unsure": False}}
        [choice] = client.chat.completions.create(model="careful", logprobs=True, **asked).choices
        return sum(token.logprob for token in choice.logprobs.content)

    question, team = max(tickets(108)[100:], key=logprob)
    known, unknown = ([{"role": "user", "content": text}] for text in (question, "??? !!!: zzz qqq"))

    answered = client.chat.completions.create(model="careful", messages=known).choices[0]
    assert (answered.message.content, answered.message.refusal, answered.logprobs) == (team, None, None)
    declined = client.chat.completions.create(model="careful", messages=unknown, logprobs=True).choices[0]
    assert declined.message.content is None and declined.message.refusal and declined.logprobs is None
    for messages, whole in ((known, answered), (unknown, declined)):
        with client.chat.completions.stream(
            model="careful", messages=messages, stream_options={"include_usage": True}
        ) as stream:
            streamed = stream.get_final_completion()
        message = streamed.choices[0].message
        assert (message.content, message.refusal) == (whole.message.content, whole.message.refusal) and streamed.usage
    with client.responses.stream(model="careful", input=unknown) as stream:
        [part] = stream.get_final_response().output[0].content
    assert (part.type, part.refusal) == ("refusal", declined.message.refusal)
    with pytest.raises(openai.BadRequestError):
        client.chat.completions.create(model="careful", messages=known, temperature=9)

    metrics = httpx.get(job.result.url.removesuffix("/v1") + "/metrics").text
    assert 'tuneproof_unsure_requests_total{model="careful",version="1"} 3.0' in metrics
    wait_for(lambda: sum(bucket.requests for bucket in traffic.recently_judged(job.folder)) == 5)
    checked = tuneproof(routing, "verify", job.result.url, "--served-name", "careful", "--adapter", "router")
    assert checked.returncode == 0, checked.stdout
    routing.stop(job.id)


def test_a_correction_replaces_its_row_and_what_was_held_out_stays_so(routing, tmp_path):
    training = routing.get("train-1").folder
    held_out = [row.messages[0]["content"] for row in job_rows(training, "set-aside.jsonl")]
    old = dict(tickets(240))
    trained_question = next(question for question in old if question not in held_out)
    new = dict(tickets(340)) | {trained_question.upper(): "corrected", held_out[0]: "corrected"}
    del new[trained_question]
    options = DataOptions(data=table(tmp_path / "new.csv", as_cells(new.items())))
    spec = retraining(routing.workspace.models / "router-merged", options, "again", routing.workspace).spec

    def answers(file):
        rows = (json.loads(line)["messages"] for line in open(file))  # noqa: PTH123, SIM115
        return [(question["content"], answer["content"]) for question, answer in rows]

    assert sorted(answers(spec.data) + answers(spec.eval_data)) == sorted(new.items())
    assert [question for question, _ in answers(spec.eval_data)][:-25] == held_out
    assert (spec.model, spec.learning_rate, spec.max_steps, spec.prompt_template) == ("router", 0.01, 60, None)

    with pytest.raises(ProblemError, match="has every row"):
        routing.submit(UpdateSpec(name="router", data=table(tmp_path / "old.csv", as_cells(tickets(9)))))


def test_the_report_leads_with_the_score_and_can_leave_the_rows_out(routing, tmp_path):
    assert tuneproof(routing, "report", "router-merged", tmp_path / "with.html").returncode == 0
    page = (tmp_path / "with.html").read_text().partition("<body>")[2]
    parts = ("Exact match", "tickets.csv", " MB", "for one reply", "% accuracy", "Integrity check", "Intact")
    assert sorted(parts, key=page.index) == list(parts) and "Ticket " in page and "quotes rows" in page

    assert tuneproof(routing, "report", "router", tmp_path / "without.html", "--no-rows").returncode == 0
    page = (tmp_path / "without.html").read_text().partition("<body>")[2]
    assert "Exact match" in page and "quotes no row" in page
    assert not any(text in page for row in tickets(240) for text in row)


def test_an_update_switches_only_to_a_version_that_is_as_good(routing, tmp_path):
    client = client_of(next(job for job in routing.active() if job.name == "router"))

    def live():
        raw = client.chat.completions.with_raw_response.create(
            model="router", messages=[{"role": "user", "content": "Ticket 1: my voucher"}]
        )
        return raw.headers["x-tuneproof-model"], raw.parse().choices[0].message.content

    vouchers = [(f"Ticket {number}", "my voucher", "gifts") for number in range(45)]
    spec = UpdateSpec(name="router", data=table(tmp_path / "new.csv", vouchers))
    first = routing.submit(spec)
    with pytest.raises(ProblemError, match="under way"):
        routing.submit(spec)
    jobs = [settle(routing, job) for job in routing.store.pipeline(first)]
    assert [job.kind for job in jobs] == ["train", "merge", "deploy"] and jobs[-1].result.gate.rows > 40
    assert live() == ("router-v2-merged", "gifts")
    told = " ".join(jobs[0].result.baseline_lines(jobs[0].state, EN))
    assert "The model that it went on from" in told and "The base" not in told
    assert read_card(routing.workspace.models / "router-v2-merged").columns["prompt_template"] == TEMPLATE

    harmful = [(f"Ticket {number}", "my parcel", "gifts") for number in range(240)]
    held_out = {row.messages[0]["content"] for row in job_rows(routing.get("train-1").folder, "set-aside.jsonl")}
    harmful = [row for row in harmful if f"{row[0]}: my parcel" in dict(tickets(240)).keys() - held_out]
    done = tuneproof(routing, "update", "router", "--data", table(tmp_path / "bad.csv", harmful))
    assert done.returncode == 1 and "The gate held it back" in done.stdout, done.stdout + done.stderr
    assert live() == ("router-v2-merged", "gifts")
