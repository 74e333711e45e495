"""A new scorer is one file."""

import json

from tests.support import extended_package, mock_server, openai_like, tuneproof

TOY_SCORER = """
from webui.data.scorers.answers import expected_answer, most_answers
from webui.data.scorers.scorer import Scorer


def has_the_same_initial(reply, row):
    return float(reply[:1] == expected_answer(row)[:1])


def are_shouted(rows):
    return most_answers(rows, str.isupper)


SCORER = Scorer(name="toy", score=has_the_same_initial, suits=are_shouted)
"""


def evaluate_with_the_toy(manager, tmp_path, answers, *flags):
    """Evaluates a server that always says "Paris"."""
    environment = extended_package(tmp_path, {"data/scorers/toy.py": TOY_SCORER})
    file = tmp_path / "rows.json"
    file.write_text(json.dumps([{"question": "Which city?", "answer": answer} for answer in answers]))
    with mock_server(openai_like(text="Paris")) as url:
        finished = tuneproof(manager, "eval", f"{url}/v1", "--data", file, *flags, env=environment)
    assert finished.returncode == 0, finished.stderr
    return finished


def test_a_scorer_from_one_file_can_be_asked_for_and_is_reported(manager, tmp_path):
    answers = ["Paris", "Prague", "Porto", "Rome"]
    finished = evaluate_with_the_toy(manager, tmp_path, answers, "--metric", "toy", "--json")
    metrics = json.loads(finished.stdout)["metrics"]
    assert metrics["toy"] == 0.75
    assert metrics["toy_low"] < 0.75 < metrics["toy_high"]
    assert metrics["exact_match"] == 0.25


def test_it_is_suggested_for_the_rows_that_it_suits_and_goes_by_its_name(manager, tmp_path):
    finished = evaluate_with_the_toy(manager, tmp_path, ["PRAGUE", "ROME"])
    assert "toy: 50.0%" in finished.stdout + finished.stderr
