"""What the reference covers, how much of it a check reads, and what it makes of the figures."""

import json
import math

import pytest
import torch

from tests import tiny
from tests.support import EN, copy_models, edit_json, in_this_process, reference_file, reference_of, run, tiny_training
from webui.core.verdicts import Report
from webui.kinds.verify.spec import VerifySpec
from webui.verify.allowance import ROUNDING, allowed_drift
from webui.verify.judge import is_conclusive, judge
from webui.verify.measure import compare, evidence
from webui.verify.reference import Passage


@pytest.fixture
def reference(trained):
    return reference_of(trained.workspace.models / "tuned")


def exchange(*texts):
    roles = ("user", "assistant")
    return {"messages": [{"role": roles[index % 2], "content": text} for index, text in enumerate(texts)]}


def test_the_reference_has_thousands_of_tokens_and_each_kind_of_row_however_rare(manager, base, tmp_path):
    usual = [exchange(f"Order {number}", f"Your order {number} is on its way to you.") for number in range(700)]
    rare = [
        exchange("我的包裹在哪里", "在路上"),
        exchange("Где моя посылка", "В пути"),
        exchange("Hi", "Hello", "And my order?", "It is late"),
        exchange("Extract", '{"team": "billing"}'),
        exchange("Use <ticket>", "<ticket> 7"),
        exchange("my order " * 1200, "Long"),
    ]
    file = tmp_path / "rows.json"
    file.write_text(json.dumps(usual + rare))
    in_this_process(manager, tiny_training(base, "m", data=str(file), max_steps=1, add_tokens=["<ticket>"]))

    reference = reference_of(manager.workspace.models / "m")
    kinds = {"script:CJK", "script:CYRILLIC", "turns", "json", "added_tokens", "long"}
    assert {trait for probe in reference.probes for trait in probe.traits} == kinds
    assert 3000 <= sum(len(passage.reply_ids) for passage in reference.passages) < 3300
    assert max(passage.length for passage in reference.passages) > 2400
    assert run(manager, VerifySpec(target="m")).state.report.evidence.rows > len(reference.probes)  # the longest too


def test_a_sound_model_is_settled_by_the_probes_and_a_thorough_check_reads_everything(manager, trained, reference):
    copy_models(trained, manager, "merged")
    usual, thorough = (run(manager, VerifySpec(target="merged", thorough=flag)).state.report for flag in (False, True))
    assert (usual.verdict, thorough.verdict) == ("pass", "pass")
    assert usual.evidence.rows == len(reference.probes)
    assert usual.evidence.tokens < thorough.evidence.tokens == thorough.evidence.recorded_tokens
    assert usual.evidence.agreement.low < thorough.evidence.agreement.low < thorough.evidence.agreement.value == 1
    assert thorough.evidence.kl_divergence_max < 1e-4


def test_a_reference_without_passages_or_sensitivity_gets_the_fixed_allowance(manager, trained):
    file = reference_file(folder := copy_models(trained, manager, "merged"))
    stored = json.loads(file.read_text())
    for key in ("passages", "exchanges", "sensitivity"):
        del stored[key]
    file.write_text(json.dumps(stored))
    assert run(manager, VerifySpec(target="merged")).state.verdict == "pass"
    assert allowed_drift(reference_of(folder), "bfloat16") == 0.4


def moved(passages, distance_of):
    """Compares scores that lie so far from each passage's own, in directions that leave the tuning kept alone."""
    generator = torch.Generator().manual_seed(0)
    scores = []
    for passage in passages:
        tuned = torch.tensor(passage.tuned)
        signs = torch.randint(2, tuned.shape, generator=generator) * 2 - 1
        scores.append((tuned + distance_of(passage) * signs).tolist())
    return compare(passages, scores)


def test_the_check_goes_on_only_while_the_allowance_lies_within_the_drifts_interval(reference):
    comparisons = moved(reference.probes, lambda probe: 0.01 * (1 + reference.probes.index(probe)))
    assert [is_conclusive(comparisons, allowed) for allowed in (0.005, 0.05, 0.2)] == [True, False, True]


def test_a_fault_on_one_kind_of_row_is_not_lost_among_the_others(reference):
    passages = [*reference.passages[:-1], reference.passages[-1].model_copy(update={"traits": ["script:CJK"]})]
    allowed = allowed_drift(reference, "8-bit")
    report = Report(precision="8-bit")
    judge(moved(passages, lambda passage: 4 * allowed if "script:CJK" in passage.traits else 0), reference, report)
    assert report.drift < allowed
    assert report.checks["drift"].status == "fail"
    assert "text in the CJK script" in report.checks["drift"].problem.message(EN)


def test_divergence_and_agreement_are_those_of_the_distributions():
    def logs(*probabilities):
        return [math.log(probability) for probability in probabilities]

    tuned = [logs(0.6, 0.3)] * 3
    passage = Passage(prompt_ids=[1], reply_ids=[1] * 3, top_ids=[[1, 2]] * 3, tuned=tuned, base=tuned)
    # The same, the two swapped, and nearly all given to some token that was not recorded.
    found = evidence(compare([passage], [[logs(0.6, 0.3), logs(0.3, 0.6), logs(0.06, 0.03)]]), recorded_tokens=3)
    swapped = 0.3 * math.log(2)
    elsewhere = 0.9 * math.log(10) + 0.1 * math.log(0.1 / 0.91)
    assert found.kl_divergence.value == pytest.approx((swapped + elsewhere) / 3)
    assert found.kl_divergence_max == pytest.approx(elsewhere)
    assert found.agreement.value == pytest.approx(1 / 3)


def test_a_model_that_is_more_sensitive_to_rounding_is_allowed_more(manager, tmp_path):
    allowances = []
    for name, spread in (("calm", 0.02), ("touchy", 0.3)):
        model = tiny.make_model(tmp_path / name, initializer_range=spread)
        in_this_process(manager, tiny_training(model, name, max_steps=2))
        reference = reference_of(manager.workspace.models / name)
        by_precision = [allowed_drift(reference, precision) for precision in ROUNDING]
        assert by_precision == sorted(by_precision)
        allowances.append(allowed_drift(reference, "4-bit"))
    assert allowances[1] > 10 * allowances[0]


def test_a_changed_setting_that_no_probe_shows_is_a_warning(manager, trained, reference):
    edit_json(copy_models(trained, manager, "merged") / "config.json", rms_norm_eps=1.01e-6)
    state = run(manager, VerifySpec(target="merged")).state
    assert (state.verdict, state.problems[0].key) == ("warn", "config_mismatch.differs")


@pytest.mark.parametrize(
    "beginning",
    [
        "{% set messages = messages[:1] + messages[-1:] if messages[1:] else messages %}",
        "{% if messages[3:] %}{{ raise_exception('One question only') }}{% endif %}",
    ],
    ids=["drops", "refuses"],
)
def test_a_template_that_fails_on_turns_which_the_data_never_had_is_a_warning(manager, trained, beginning):
    file = copy_models(trained, manager, "merged") / "chat_template.jinja"
    file.write_text(beginning + file.read_text())
    state = run(manager, VerifySpec(target="merged")).state
    assert (state.verdict, state.problems[0].key) == ("warn", "prompt_mismatch.conversation")
