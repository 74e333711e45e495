"""Turn a comparison with the reference into the results of two checks: tuning kept, and drift."""

from collections.abc import Sequence

from webui.core.problems import Problem, problem, warning
from webui.core.verdicts import Report
from webui.data.tokenize.traits import SCRIPT
from webui.verify.allowance import allowed_drift
from webui.verify.measure import Comparison, Measures, drift_by_trait, drift_interval, evidence, kept_interval, measure
from webui.verify.reference import Reference

# The tuning kept below which a check fails, and below which it warns. Their inverses are the limits above 1.
_LOST = 0.5
_WEAKENED = 0.9
_FAINT_SIGNAL = 0.05  # nats
_CLEAR_SIGNAL = 2  # times the reference's noise
_NEAR_BASE_DRIFT = 1.25  # times the signal; a model that is further from the tuned one is not the base either
_SMALL_DRIFT = 0.02  # times the signal
_TRAIT_MARGIN = 3  # times the allowance. One kind of row may be more sensitive than the rest, and has few tokens.


def judge(comparisons: Sequence[Comparison], reference: Reference, report: Report) -> Problem | None:
    """Notes the drift check in the report, and returns the result of the tuning kept. Both use the same numbers."""
    assert report.precision
    measures = measure(comparisons)
    allowed = allowance(comparisons, reference, report)
    recorded_tokens = sum(len(passage.reply_ids) for passage in (*reference.probes, *reference.passages))
    report.tuning_kept = measures.kept
    report.drift = measures.drift
    report.drift_allowed = allowed
    report.evidence = evidence(comparisons, recorded_tokens)
    report.note("drift", judge_drift(measures, allowed, report.precision))
    report.note("drift", _judge_traits(comparisons, measures, allowed, report.precision))
    return judge_kept(measures, reference.noise)


def allowance(comparisons: Sequence[Comparison], reference: Reference, report: Report) -> float:
    """Rounding has a direction where an update is too small to move a 16-bit weight. Tuning kept judges that loss."""
    assert report.precision
    return allowed_drift(reference, report.precision) + report.rounded_away * measure(comparisons).signal


def is_conclusive(comparisons: Sequence[Comparison], allowed: float) -> bool:
    """Returns whether more rows are unlikely to change the verdict: no limit lies within a figure's interval."""
    drift = drift_interval(comparisons)
    if drift.low <= allowed < drift.high:
        return False
    if drift.low > allowed or measure(comparisons).kept is None:
        return True
    kept = kept_interval(comparisons)
    return not any(kept.low < limit < kept.high for limit in (_LOST, _WEAKENED, 1 / _WEAKENED, 1 / _LOST))


def judge_kept(measures: Measures, noise: float) -> Problem | None:
    if measures.kept is None:
        return problem("tuning_lost.nothing_learned")
    kept = max(0.0, measures.kept)
    is_above_noise = measures.signal > _CLEAR_SIGNAL * noise
    is_near_base = measures.drift < _NEAR_BASE_DRIFT * measures.signal
    if is_above_noise and kept < _LOST and is_near_base:
        return problem("tuning_lost.like_base", kept=kept)
    if measures.signal < _FAINT_SIGNAL or not is_above_noise:
        return warning("barely_trained.any", signal=measures.signal)
    if not _LOST <= kept <= 1 / _LOST:
        return problem("tuning_changed.scale", kept=measures.kept)
    if kept < _WEAKENED:
        return warning("tuning_lost.weakened", kept=kept)
    if kept > 1 / _WEAKENED:
        return warning("tuning_changed.scale", kept=kept)
    return None


def judge_drift(measures: Measures, allowed: float, precision: str) -> Problem | None:
    if measures.drift <= allowed:
        return None
    level = warning if measures.drift < _SMALL_DRIFT * measures.signal else problem
    return level("tuning_changed.drift", drift=measures.drift, allowed=allowed, precision=precision)


def _judge_traits(
    comparisons: Sequence[Comparison], measures: Measures, allowed: float, precision: str
) -> Problem | None:
    """Finds a fault that shows on one kind of row, and is lost in the mean over all."""
    drifts = drift_by_trait(comparisons)
    trait = max(drifts, key=lambda name: drifts[name], default=None)
    if trait is None or drifts[trait] <= _TRAIT_MARGIN * allowed:
        return None
    level = warning if drifts[trait] < _SMALL_DRIFT * measures.signal else problem
    if trait.startswith(SCRIPT):
        rows = problem("tuning_changed.rows_in_script", script=trait.removeprefix(SCRIPT))
    else:
        rows = problem(f"tuning_changed.rows_with_{trait}")
    return level("tuning_changed.trait", rows=rows, drift=drifts[trait], allowed=allowed, precision=precision)
