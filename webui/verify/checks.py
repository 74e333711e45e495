"""Hold a running server to the reference, through its API."""

from collections.abc import Callable
from functools import cache
from itertools import zip_longest

from webui.core.events import Events
from webui.core.problems import Problem, ProblemError, problem, warning
from webui.core.verdicts import Check, Report
from webui.serve.client import Client
from webui.verify import foreign
from webui.verify.measure import Measures, Scores, allowed_drift, coarsest, measure
from webui.verify.reference import SPELLING_TEST, Probe, Reference
from webui.verify.smoke import smoke_chat

# The tuning kept below which a check fails, and below which it warns. Their inverses are the limits above 1.
_LOST = 0.5
_WEAKENED = 0.9
_FAINT_SIGNAL = 0.05  # nats
_CLEAR_SIGNAL = 2  # times the reference's noise
_NEAR_BASE_DRIFT = 1.25  # times the signal; a model that is further from the tuned one is not the base either
_SMALL_DRIFT = 0.02  # times the signal
# The tokens that a message quotes around the first difference between two prompts.
_QUOTED_BEFORE = 2
_QUOTED_FROM = 6

_Steps = dict[str, Callable[[], Problem | None]]  # by the name of the check that each settles


def check_engine(client: Client, reference: Reference | None, report: Report, events: Events) -> None:
    """Fills in the report for one of our own engines, which can also tokenise and score."""
    engine = client.describe()
    if reference and not engine.takes_tools:  # its template left them out in training too
        reference = reference.with_probes([probe.model_copy(update={"tools": None}) for probe in reference.probes])
    if reference and reference.has_images and not engine.takes_images:
        reference = reference.with_probes([probe for probe in reference.probes if not probe.has_images])
        report.note("smoke", warning("engine_unsupported.images"))
    known_spare_tokens = reference.spare_tokens if reference else 0
    if engine.spare_tokens > known_spare_tokens:
        level = problem if reference else warning
        report.note("files", level("tokenizer_mismatch.spare", count=engine.spare_tokens))

    steps: _Steps = {"smoke": lambda: smoke_chat(client, reference, report, engine.takes_images, engine.context)}
    if reference is None:
        steps["kept"] = lambda: warning("not_checked.no_reference")
        _run(steps, report, events)
        return

    report.reference = reference.source
    report.precision = coarsest([reference.precision, report.precision or "float32", *engine.precisions])
    if engine.stop_ids is not None and reference.end_of_turn not in engine.stop_ids:
        level = problem if reference.source == "training" else warning
        report.note("files", level("never_stops.stop_set", token=reference.end_of_turn))
    steps["prompt"] = lambda: _compare_prompts(client, reference) or _compare_spelling(client, reference)
    steps["kept"] = lambda: _judge(measured(client, reference), reference, report)
    _run(steps, report, events)


def check_foreign(client: Client, reference: Reference | None, report: Report, events: Events) -> None:
    """Fills in the report for any OpenAI-compatible server. It is allowed bfloat16's drift at the least."""
    steps: _Steps = {
        "smoke": lambda: smoke_chat(client, reference, report),
        "files": lambda: warning("not_checked.files"),
    }
    if reference is None:
        steps["kept"] = lambda: warning("not_checked.no_reference")
        _run(steps, report, events)
        return

    report.reference = reference.source
    report.precision = coarsest([report.precision or "float32", "bfloat16"])
    completions = cache(lambda: foreign.ask(client, reference))  # asked within a step, so that a failure is a verdict
    steps["prompt"] = lambda: foreign.compare_prompt_lengths(completions(), reference)
    steps["kept"] = lambda: _judge_completions(completions(), reference, report)
    _run(steps, report, events)

    # A model that has lost its tuning rambles too, so the smoke chat's complaint is not the cause.
    kept = report.checks["kept"]
    if kept.status == "fail" and report.checks["prompt"].status != "fail":
        report.cause = kept.problem


def _run(steps: _Steps, report: Report, events: Events) -> None:
    events.phase("checking")
    for done, (name, step) in enumerate(steps.items()):
        events.progress(done, len(steps))
        try:
            report.note(name, step())
        except ProblemError as failure:
            report.note(name, failure.problem)
    if report.checks["prompt"].status == "fail":
        # Any fluent reply passes the smoke chat, and the tuning is measured on the prompt of the training.
        for name in ("smoke", "kept", "drift"):
            if report.checks[name].status == "pass":
                report.checks[name] = Check.of(warning("not_checked.other_prompt"))


def measured(client: Client, reference: Reference) -> Measures:
    """Has the engine score every probe's reply, and measures those scores against the reference's."""
    scores_images = client.describe().scores_images
    scores: Scores = []
    for probe in reference.probes:
        if probe.has_images and not scores_images:
            scores += _scores_from_chat(client, reference.with_probes([probe]))
        else:
            request = {"messages": probe.messages, "tools": probe.tools} if probe.has_images else None
            scores.append(client.score(probe.prompt_ids, probe.reply_ids, probe.top_ids, request))
    return measure(reference, scores)


def _scores_from_chat(client: Client, reference: Reference) -> Scores:
    """Returns as much as the engine's own replies show. Only the built-in one can score a prompt with images."""
    listed = foreign.listed_scores(foreign.ask(client, reference), reference)
    if listed is None:
        return [[] for _ in reference.probes]
    return listed.scores


def _compare_prompts(client: Client, reference: Reference) -> Problem | None:
    for probe in reference.probes:
        served_ids = client.tokenize(probe.messages, probe.tools)
        if served_ids != probe.prompt_ids:
            return _prompt_mismatch(client, reference, probe, served_ids)
    return None


def _prompt_mismatch(client: Client, reference: Reference, probe: Probe, served_ids: list[int]) -> Problem:
    pairs = zip_longest(served_ids, probe.prompt_ids)
    position = next(position for position, (served, trained) in enumerate(pairs) if served != trained)
    quoted = slice(max(0, position - _QUOTED_BEFORE), position + _QUOTED_FROM)
    got = repr(client.detokenize(served_ids[quoted]))
    wanted = repr(client.detokenize(probe.prompt_ids[quoted]))
    if reference.date_explains(len(served_ids) - len(probe.prompt_ids)) and served_ids[0] == probe.prompt_ids[0]:
        return warning("prompt_mismatch.date", got=got, wanted=wanted)
    return problem("prompt_mismatch.tokens", position=position + 1, got=got, wanted=wanted)


def _compare_spelling(client: Client, reference: Reference) -> Problem | None:
    if not reference.spelling:
        return None
    # The text follows a control token, as in a prompt: some tokenizers treat the start of a text differently.
    control_token = client.detokenize(reference.spelling[:1])
    if client.encode(control_token + SPELLING_TEST) != reference.spelling:
        return warning("tokenizer_mismatch.spelling")
    return None


def _judge_completions(completions: list[foreign.Completion], reference: Reference, report: Report) -> Problem | None:
    """Judges the tuning kept by a server's log-probabilities, or by its words where it lists too few of those."""
    by_words = foreign.judge_replies(completions, reference.probes)
    listed = foreign.listed_scores(completions, reference)
    if listed is None:
        return by_words or warning("not_checked.logprobs")
    by_scores = _judge(measure(reference, listed.scores), reference, report)  # the drift stands either way
    if listed.are_complete:
        return by_scores
    report.tuning_kept = None
    return by_words or warning("not_checked.unlisted")


def _judge(measures: Measures, reference: Reference, report: Report) -> Problem | None:
    """Notes the drift check in the report, and returns the result of the tuning kept. Both use the same numbers."""
    assert report.precision
    report.tuning_kept = measures.kept
    report.drift = measures.drift
    report.drift_allowed = allowed_drift(reference, report.precision)
    report.note("drift", judge_drift(measures, report.drift_allowed, report.precision))
    return judge_kept(measures, reference.noise)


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
