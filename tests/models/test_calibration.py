import numpy as np
import pytest

from webui.models.calibration import CERTAINTY, Calibration, rows_needed


def replies(generator, count):
    """Of a model that is too sure of itself. Returns their log-probabilities, and each one's true chance."""
    log_odds = generator.normal(4, 3, count)
    return -np.logaddexp(0, -log_odds), 1 / (1 + np.exp(1 - 0.6 * log_odds))


def calibration(generator, count):
    logprobs, chances = replies(generator, count)
    is_right = generator.random(count) < chances
    return Calibration(right=logprobs[is_right].tolist(), wrong=logprobs[~is_right].tolist())


def test_confidence_is_the_chance_of_being_right_and_not_the_models_own_probability():
    generator = np.random.default_rng(0)
    measured = calibration(generator, 500)
    logprobs, chances = replies(generator, 200)
    assert np.abs(np.exp(logprobs) - chances).mean() > 0.12
    assert np.abs([measured.confidence(logprob) for logprob in logprobs] - chances).mean() < 0.03


@pytest.mark.parametrize(("rows", "target"), [(60, 0.85), (200, 0.9)])
def test_a_threshold_holds_as_often_as_is_stated(rows, target):
    generator = np.random.default_rng(0)
    logprobs, chances = replies(generator, 20_000)
    thresholds = [found for _ in range(100) if (found := calibration(generator, rows).threshold(target))]
    holds = [chances[logprobs >= found.logprob].mean() >= target for found in thresholds]
    assert len(holds) > 70 and holds.count(False) <= round(100 * (1 - CERTAINTY))


def test_a_flawless_record_shows_a_target_only_if_it_is_long_enough():
    assert (rows_needed(0.95), rows_needed(0.99)) == (45, 230)
    assert Calibration(right=[-0.001] * 44).threshold(0.95) is None
    assert Calibration(right=[-0.001] * 45).threshold(0.95).answered == 1


def test_a_model_that_is_sure_of_its_mistakes_gets_no_threshold():
    assert Calibration(right=[-0.001] * 80, wrong=[-0.001] * 20).threshold(0.95) is None
    assert Calibration(right=[-0.001] * 5 + [-3] * 20, wrong=[-3] * 30).threshold(0.8) is None
    assert Calibration(right=[-0.1] * 80, wrong=[0] * 20).threshold(0.9) is None
