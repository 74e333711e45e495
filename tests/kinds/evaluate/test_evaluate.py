import csv
import io
import json
from types import SimpleNamespace

import pytest
from openai import OpenAI

from tests.rows import SAMPLE
from tests.support import EN, SYSTEM, codes, copy_models, edit_json, mock_server, openai_like, run, tuneproof
from webui.core.i18n import Translator
from webui.core.problems import ProblemError
from webui.core.statistics import is_noise, mean_interval
from webui.data import corrections
from webui.data.dataset import read_beginning
from webui.data.options import DataOptions
from webui.evaluation import judge
from webui.evaluation.summary import Forgetting, GeneralReplies
from webui.kinds.deploy.spec import DeploySpec
from webui.kinds.evaluate.spec import EvalSpec
from webui.kinds.publish.model_card import model_card
from webui.kinds.publish.spec import PublishSpec
from webui.serve.protocol.answer import Answer


def test_exact_match_agrees_with_a_count_made_one_by_one_with_openais_client(manager, trained, tmp_path):
    copy_models(trained, manager, "merged")
    (file := tmp_path / "rows.csv").write_text(SAMPLE.read_text() + "=Where is my parcel?,Something else\n")
    rows, served = (
        read_beginning(DataOptions(data=str(file), system=SYSTEM)).rows,
        run(manager, DeploySpec(model="merged")),
    )
    chat = OpenAI(base_url=served.result.url, api_key="unused").chat.completions
    replies = [
        chat.create(model="merged", messages=row.messages[:-1], max_tokens=30).choices[0].message.content
        for row in rows
    ]
    right = sum(reply.strip() == row.messages[-1]["content"] for reply, row in zip(replies, rows, strict=True))

    file.write_text(file.read_text() + "x y " * 5000 + ",Team: a\nBeyond the limit?,Team: a\n")
    result = json.loads(tuneproof(manager, "eval", "merged", "--data", file, "--limit", 66, "--json").stdout)
    metrics = result["metrics"]
    right_unseen = right - round(metrics["seen_score"] * metrics["seen_rows"])
    assert 30 < right < 65 and metrics["rows"] == 66 == metrics["seen_rows"] + metrics["unseen_rows"]
    assert metrics["exact_match"] == pytest.approx(right_unseen / metrics["unseen_rows"])
    assert (metrics["base_exact_match"], metrics["better"], metrics["worse"]) == (0, right_unseen, 0)
    assert metrics["exact_match_low"] <= metrics["exact_match"] < metrics["exact_match_high"]
    assert metrics["perplexity"] < metrics["base_perplexity"] and metrics["forgetting"] > 0
    assert [each["code"] for each in result["problems"]] == ["held_out_overlap", "row_too_long"]
    found = manager.get(result["job"]).result.evaluation
    assert found.sides["seen"].figure.outcome == "higher" and sum(each[2] for each in found.confusions) <= 66 - right

    card = model_card(PublishSpec(model="merged", repo="a/b"), manager.workspace.models / "merged", manager.workspace)
    assert f"| Exact match | {metrics['exact_match']:.1%} (" in card and f"On {metrics['unseen_rows']} rows" in card

    tuneproof(manager, "report", result["job"], tmp_path / "rows-out.csv", check=True)
    table = list(csv.DictReader(io.StringIO((tmp_path / "rows-out.csv").read_text("utf-8-sig"))))
    assert [row["Change"] for row in table].count("better") == right and table[64][
        "Question"
    ] == "'=Where is my parcel?"


def test_held_out_rows_are_the_default_and_a_judge_is_marked_as_a_model(trained, manager, monkeypatch):
    def referee(method, path, body):
        if method == "GET":
            return 200, {}, b'{"data": [{"id": "referee"}]}'
        cases.append(case := json.loads(json.loads(body)["messages"][1]["content"]))
        said = (
            "No idea."
            if len(cases) == 2
            else f"Of 10 points. **Score:** {10 if case['reply'].startswith('Team') else 1}"
        )
        return 200, {}, json.dumps({"choices": [{"message": {"content": said}}]}).encode()

    cases = []
    copy_models(trained, manager, "tuned")
    with pytest.raises(ProblemError, match="no held-out rows"):
        manager.submit(EvalSpec(model="tuned"))
    (manager.workspace.jobs / "train-1").symlink_to(trained.get("train-1").folder)
    monkeypatch.setenv("TUNEPROOF_JUDGE_KEY", "secret-of-the-judge")
    with mock_server(referee) as url:
        job = run(manager, EvalSpec(model="tuned", judge_url=f"{url}/v1", metric="judge"))
    found = job.result.evaluation
    rows = trained.get("train-1").state.metrics["held_out_rows"]
    assert (found.rows, len(cases), found.judge, codes(job)) == (
        rows,
        1 + 2 * rows,
        "referee",
        ["row_too_long", "api_error"],
    )
    assert (found.figures["judge"].tuned.value, found.figures["judge"].base.value) == (1, 0)
    assert found.lines(EN)[1].startswith("Judge (model-labelled): 100.0%")
    of_text = found.model_copy(update={"figures": {"perplexity": found.figures["perplexity"]}})
    assert ["got better" in " ".join(each.lines(EN)) for each in (found, of_text)] == [True, False]
    assert not any("secret-of" in each.read_text() for each in job.folder.iterdir() if each.is_file())


@pytest.mark.parametrize(
    ("said", "answers", "metric", "score"),
    [
        ("So it is 1,200.", ["#### 1200", "2 and 2\n#### 4"], "final_number", 0.5),
        ("[1]", ["[1, 2]"], "json_fields", 0.5),
    ],
)
def test_another_server_is_scored_by_its_url(manager, tmp_path, said, answers, metric, score):
    (file := tmp_path / "rows.json").write_text(json.dumps([{"question": "Well?", "answer": each} for each in answers]))
    with mock_server(openai_like(text=said)) as url:
        job = run(manager, EvalSpec(model=f"{url}/v1", data=str(file)))
    assert (job.result.evaluation.metric, job.state.metrics[metric], codes(job)) == (metric, score, [])


def test_intervals_and_noise_agree_with_the_textbook():
    found = mean_interval([1] * 81 + [0] * 182)  # Newcombe (1998), Wilson's method
    assert (round(found.low, 4), round(found.high, 4)) == (0.2553, 0.3662)
    assert mean_interval([1] * 10).low < 0.75
    # McNemar's exact test: 5 to 0 gives 0.0625, 8 to 0 gives 0.008, and 12 to 8 gives 0.5.
    assert [is_noise([1] * up + [-1] * down + [0] * 50) for up, down in ((0, 0), (5, 0), (8, 0), (12, 8))] == [
        True,
        True,
        False,
        True,
    ]


@pytest.mark.parametrize(
    ("said", "mark"),
    [
        ('{"reason": "Not worth a score: 10.", "score": 1}', 0),
        ('<think>Score: 1?</think>```json\n{"reason": "", "score": 10}\n```', 1),
        ("Score: 10", 1),
        ("score 1/10", 0),
        ("5.5", 0.5),
        ("Score (1-10): 10", 1),
        ("Score: 1. With the sum right it would score 10.", 0),
        ("Score: 2. Or rather, score: 9", None),
        ("Score: 4/5", None),
        ("3 faults. Score: 0", None),
        ("2 errors", None),
    ],
)
def test_a_judges_mark_is_read_only_where_it_is_stated(said, mark):
    assert judge.mark(SimpleNamespace(answer=lambda **_: Answer(text=said)), "", "", "") == mark


def test_a_merged_model_whose_base_is_gone_is_scored_alone(manager, trained, tmp_path):
    edit_json(copy_models(trained, manager, "merged") / "tuneproof.json", base=str(tmp_path / "gone"))
    job = run(manager, EvalSpec(model="merged", data=str(SAMPLE), limit=4))
    assert (job.status, codes(job), job.result.evaluation.base) == (
        "succeeded",
        ["held_out_overlap", "not_checked"],
        None,
    )


def test_a_second_correction_of_a_prompt_replaces_the_first_and_pairs_are_read_back(manager):
    asked = [
        {"role": "user", "content": 'Say {"role": "x"}'},
        {"role": "assistant", "content": "a"},
        {"role": "user", "content": "b"},
    ]
    for prompt, better in ((asked, "first"), (asked[:1], "short"), (asked, "second")):
        path, count = corrections.add(manager.workspace, "c", prompt, better, "worse")
    rows = read_beginning(DataOptions(data=str(path))).rows
    assert [(row.messages[-1]["content"], row.rejected["content"]) for row in rows] == [
        ("short", "worse"),
        ("second", "worse"),
    ]
    assert (count, rows[1].trained_turns()) == (2, [3])
    with pytest.raises(ProblemError, match="keeps it: second"):
        corrections.add(manager.workspace, "c", asked, "left", "right", is_pick=True)
    assert corrections.add(manager.workspace, "c", asked, "worse", "second", is_pick=True) == (path, 2)


def test_the_example_of_forgetting_is_the_most_changed_reply_in_the_readers_language():
    likenesses = {"Why?": 0.5, "How?": 0.2, "为什么？": 0.1, "怎么办？": 0.3}
    replies = [GeneralReplies(prompt=prompt, base="", tuned="", likeness=value) for prompt, value in likenesses.items()]
    forgetting = Forgetting(drop=1, likeness=0.3, replies=replies)
    assert [forgetting.example(Translator(language)).prompt for language in ("en", "zh")] == ["How?", "为什么？"]
