"""Hold a running server to the reference, through its API."""

from collections.abc import Callable
from functools import cache
from itertools import zip_longest
from typing import Any

from webui.core.events import Events
from webui.core.problems import Problem, ProblemError, problem, warning
from webui.core.verdicts import Report
from webui.serve.client import Client
from webui.verify import foreign
from webui.verify.measure import Measures, allowed_drift, coarsest, measure
from webui.verify.reference import SPELLING_TEST, Reference
from webui.verify.smoke import smoke_chat

_LOST, _WEAKENED = 0.5, 0.9  # tuning kept
_FAINT_SIGNAL = 0.05  # nats
_SMALL_DRIFT = 0.02  # of the signal


def _run(report: Report, events: Events, steps: dict[str, Callable[[], Problem | None]]) -> None:
    events.phase("checking")
    for done, (name, step) in enumerate(steps.items()):
        events.progress(done, len(steps))
        try:
            report.note(name, step())
        except ProblemError as failure:
            report.note(name, failure.problem)


def check_engine(client: Client, reference: Reference | None, report: Report, events: Events) -> None:
    """Fills in the report for one of our own engines, which can also tokenise and score."""
    engine = client.describe()
    if reference and not engine.takes_tools:  # its template left them out in training too
        probes = [probe.model_copy(update={"tools": None}) for probe in reference.probes]
        reference = reference.model_copy(update={"probes": probes})
    if reference and not engine.takes_images and any(probe.has_images for probe in reference.probes):
        reference = reference.model_copy(update={"probes": [each for each in reference.probes if not each.has_images]})
        report.note("smoke", warning("engine_unsupported.images"))
    if engine.spare_tokens > (reference.spare_tokens if reference else 0):
        level = problem if reference else warning
        report.note("files", level("tokenizer_mismatch.spare", count=engine.spare_tokens))
    steps: dict[str, Callable[[], Problem | None]] = {
        "smoke": lambda: smoke_chat(client, reference, report, engine.takes_images, engine.context)
    }
    if reference is None:
        steps["kept"] = lambda: warning("not_checked.no_reference")
        return _run(report, events, steps)
    report.reference = reference.source
    report.precision = coarsest([reference.precision, report.precision or "float32", *engine.precisions])
    if reference.end_of_turn not in (engine.stop_ids if engine.stop_ids is not None else [reference.end_of_turn]):
        level = problem if reference.source == "training" else warning
        report.note("files", level("never_stops.stop_set", token=reference.end_of_turn))
    steps["prompt"] = lambda: _same_prompts(client, reference)
    steps["kept"] = lambda: _judge(measured(client, reference), reference, report)
    return _run(report, events, steps)


def measured(client: Client, reference: Reference) -> Measures:
    """Only the built-in engine can score a prompt with images. Others show as much as their replies do."""
    scores, scores_images = [], client.describe().scores_images
    for probe in reference.probes:
        if probe.has_images and not scores_images:
            alone = reference.model_copy(update={"probes": [probe]})
            scores += (foreign.scores(foreign.ask(client, alone), alone) or ([[]],))[0]
        else:
            shown = {"messages": probe.messages, "tools": probe.tools} if probe.has_images else None
            scores.append(client.score(probe.prompt_ids, probe.reply_ids, probe.top_ids, shown))
    return measure(reference, scores)


def check_foreign(client: Client, reference: Reference | None, report: Report, events: Events) -> None:
    """Fills in the report for any OpenAI-compatible server. It is allowed bfloat16's drift at the least."""
    steps: dict[str, Callable[[], Problem | None]] = {"smoke": lambda: smoke_chat(client, reference, report)}
    steps["files"] = lambda: warning("not_checked.files")
    if reference is None:
        steps["kept"] = lambda: warning("not_checked.no_reference")
        return _run(report, events, steps)
    report.reference, report.precision = reference.source, coarsest([report.precision or "float32", "bfloat16"])
    answers = cache(lambda: foreign.ask(client, reference))

    def kept() -> Problem | None:
        said = foreign.by_replies(answers(), reference.probes)
        if (scored := foreign.scores(answers(), reference)) is None:
            return said or warning("not_checked.logprobs")
        judged = _judge(measure(reference, scored[0]), reference, report)
        if scored[1]:
            return judged
        report.tuning_kept = None
        return said or warning("not_checked.unlisted")

    _run(report, events, steps | {"prompt": lambda: foreign.prompt_lengths(answers(), reference), "kept": kept})
    lost = report.checks["kept"]
    if lost.status == "fail" and report.checks["prompt"].status != "fail":
        report.cause = lost.problem  # a model that has lost its tuning rambles too


def _same_prompts(client: Client, reference: Reference) -> Problem | None:
    for probe in reference.probes:
        built = client.tokenize(probe.messages, probe.tools)
        if built != probe.prompt_ids:
            at = next(i for i, (got, wanted) in enumerate(zip_longest(built, probe.prompt_ids)) if got != wanted)
            near = slice(max(0, at - 2), at + 6)
            texts: dict[str, Any] = {
                "got": repr(client.detokenize(built[near])),
                "wanted": repr(client.detokenize(probe.prompt_ids[near])),
            }
            if reference.dated and abs(len(built) - len(probe.prompt_ids)) <= 3 and built[0] == probe.prompt_ids[0]:
                return warning("prompt_mismatch.date", **texts)
            return problem("prompt_mismatch.tokens", position=at + 1, **texts)
    # After a control token, as in a prompt: some tokenizers treat the start of a text differently.
    if (
        reference.spelling
        and client.encode(client.detokenize(reference.spelling[:1]) + SPELLING_TEST) != reference.spelling
    ):
        return warning("tokenizer_mismatch.spelling")
    return None


def _judge(found: Measures, reference: Reference, report: Report) -> Problem | None:
    """Tuning kept and drift come from the same numbers. Records the drift check, and returns the other."""
    assert report.precision
    report.tuning_kept, report.drift = found.kept, found.drift
    report.drift_allowed = allowed_drift(reference, report.precision)
    report.note("drift", judge_drift(found, report.drift_allowed, report.precision))
    return judge_kept(found, reference.noise)


def judge_kept(found: Measures, noise: float) -> Problem | None:
    if found.kept is None:
        return problem("tuning_lost.nothing_learned")
    kept, above_noise = max(0.0, found.kept), found.signal > 2 * noise
    if above_noise and kept < _LOST and found.drift < 1.25 * found.signal:  # further away, it is not the base either
        return problem("tuning_lost.like_base", kept=kept)
    if found.signal < _FAINT_SIGNAL or not above_noise:
        return warning("barely_trained.any", signal=found.signal)
    if not _LOST <= kept <= 1 / _LOST:
        return problem("tuning_changed.scale", kept=found.kept)
    if kept < _WEAKENED:
        return warning("tuning_lost.weakened", kept=kept)
    return warning("tuning_changed.scale", kept=kept) if kept > 1 / _WEAKENED else None


def judge_drift(found: Measures, allowed: float, precision: str) -> Problem | None:
    if found.drift <= allowed:
        return None
    level = warning if found.drift < _SMALL_DRIFT * found.signal else problem
    return level("tuning_changed.drift", drift=found.drift, allowed=allowed, precision=precision)
