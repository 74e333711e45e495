"""Hold a running server to the reference, through its API."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import zip_longest

from webui.core.events import Events
from webui.core.problems import Problem, ProblemError, problem, warning
from webui.core.verdicts import Check, Report
from webui.data.tokenize.traits import LONG
from webui.serve.client import Client
from webui.serve.protocol.facts import EngineFacts
from webui.verify import foreign
from webui.verify.allowance import coarsest
from webui.verify.judge import allowance, is_conclusive, judge
from webui.verify.measure import Comparison, Scores, compare
from webui.verify.reference import CONVERSATION_TEST, SPELLING_TEST, Probe, Reference
from webui.verify.smoke import SMOKE_PROBES, smoke_chat
from webui.verify.trials.real_requests import try_real_requests

# The tokens that a message quotes around the first difference between two prompts.
_QUOTED_BEFORE = 2
_QUOTED_FROM = 6
_QUOTED_CHARACTERS = 200

_Steps = dict[str, Callable[[], Problem | None]]  # by the name of the check that each settles


@dataclass(frozen=True)
class Scope:
    """How much a check does."""

    as_server: bool = False  # programs will send it requests, so it is tried with each kind of those
    thorough: bool = False  # nothing is left out to save time


USUAL = Scope()


def check_engine(client: Client, reference: Reference | None, report: Report, events: Events, scope: Scope) -> None:
    """Fills in the report for one of our own engines, which can also tokenize and score."""
    engine = client.describe()
    if client.model in engine.reply_forms:  # held to its labels, a broken model would still give one and stop
        client = client.with_free_replies()
    if reference:
        reference = reference.for_bare_client(engine.systems.get(str(client.model)))
    _check_model(client, engine, reference.within(engine.context) if reference else None, report, events, scope)
    if scope.as_server and report.verdict != "fail":
        try_real_requests(client, engine, reference, report, events, scope.thorough)


def _check_model(
    client: Client, engine: EngineFacts, reference: Reference | None, report: Report, events: Events, scope: Scope
) -> None:
    if reference and not engine.takes_tools:  # its template left them out in training too
        reference = reference.with_probes([probe.model_copy(update={"tools": None}) for probe in reference.probes])
    if reference and reference.has_images and not engine.takes_images:
        reference = reference.with_probes([probe for probe in reference.probes if not probe.has_images])
        report.note("smoke", warning("engine_unsupported.images"))
    known_spare_tokens = reference.spare_tokens if reference else 0
    if engine.spare_tokens > known_spare_tokens:
        level = problem if reference else warning
        report.note("files", level("tokenizer_mismatch.spare", count=engine.spare_tokens))

    steps: _Steps = {
        "smoke": lambda: smoke_chat(client, reference, report, engine.takes_images, engine.context, SMOKE_PROBES)
    }
    if reference is None:
        steps["kept"] = lambda: warning("not_checked.no_reference")
        _run(steps, report, events)
        return

    report.reference = reference.source
    report.precision = coarsest([reference.precision, report.precision or "float32", *engine.precisions])
    if engine.stop_ids is not None and reference.end_of_turn not in engine.stop_ids:
        level = problem if reference.source == "training" else warning
        report.note("files", level("never_stops.stop_set", token=reference.end_of_turn))
    steps["prompt"] = lambda: _compare_tokens(client, reference)
    steps["kept"] = lambda: judge(_enough_comparisons(client, reference, report, events, scope), reference, report)
    _run(steps, report, events)


def check_foreign(client: Client, reference: Reference | None, report: Report, events: Events, scope: Scope) -> None:
    """Fills in the report for any OpenAI-compatible server. It is allowed bfloat16's drift at the least."""
    _check_foreign_model(client, reference, report, events)
    if scope.as_server and report.verdict != "fail":
        try_real_requests(client, None, reference, report, events, scope.thorough)


def _check_foreign_model(client: Client, reference: Reference | None, report: Report, events: Events) -> None:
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
    steps["prompt"] = lambda: (
        foreign.compare_prompt_lengths(completions(), reference) or foreign.try_without_system(client, reference)
    )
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


def _enough_comparisons(
    client: Client, reference: Reference, report: Report, events: Events, scope: Scope
) -> list[Comparison]:
    """Compares the probes, and then twice as many passages at a time while the verdict is in doubt."""
    comparisons = compare_probes(client, reference)
    allowed = allowance(comparisons, reference, report)
    # The longest row is longer than any probe, so no verdict is certain without it.
    passages = sorted(reference.passages, key=lambda passage: LONG not in passage.traits)
    required = sum(LONG in passage.traits for passage in passages)
    done = 0
    while done < len(passages):
        is_settled = report.verdict == "fail" or (done >= required and is_conclusive(comparisons, allowed))
        if is_settled and not scope.thorough:
            break
        count = required if done < required else len(comparisons)
        for passage in passages[done : done + count]:
            scores = client.score(passage.prompt_ids, passage.reply_ids, passage.top_ids)
            comparisons += compare([passage], [scores])
            done += 1
            events.progress(done, len(passages))
    return comparisons


def compare_probes(client: Client, reference: Reference) -> list[Comparison]:
    """Has the engine score every probe's reply, and compares those scores with the reference's."""
    scores_images = client.describe().scores_images
    scores: Scores = []
    for probe in reference.probes:
        if probe.has_images and not scores_images:
            scores += _scores_from_chat(client, reference.with_probes([probe]))
        else:
            request = {"messages": probe.messages, "tools": probe.tools} if probe.has_images else None
            scores.append(client.score(probe.prompt_ids, probe.reply_ids, probe.top_ids, request))
    return compare(reference.probes, scores)


def _scores_from_chat(client: Client, reference: Reference) -> Scores:
    """Returns as much as the engine's own replies show. Only the built-in one can score a prompt with images."""
    listed = foreign.listed_scores(foreign.ask(client, reference), reference)
    if listed is None:
        return [[] for _ in reference.probes]
    return listed.scores


def _compare_tokens(client: Client, reference: Reference) -> Problem | None:
    return (
        _compare_prompts(client, reference)
        or _compare_vocabulary(client, reference)
        or _compare_conversation(client, reference)
        or _compare_spelling(client, reference)
    )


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


def _compare_vocabulary(client: Client, reference: Reference) -> Problem | None:
    """Finds a tokenizer that reads the prompts right, but turns the replies' tokens into other text."""
    texts: dict[int, str] = {}
    for probe in reference.probes:
        for ids, id_texts in zip(probe.top_ids, probe.top_texts, strict=True):
            texts |= {id_: text for id_, text in zip(ids, id_texts, strict=True) if text and text.isprintable()}

    def is_decoded_alike(ids: list[int]) -> bool:
        # Tokenizers differ in the spaces that they put before and between tokens.
        return "".join(client.detokenize(ids).split()) == "".join("".join(texts[id_] for id_ in ids).split())

    if not texts or is_decoded_alike(list(texts)):
        return None
    wrong = next((id_ for id_ in texts if not is_decoded_alike([id_])), None)
    if wrong is None:
        return None
    got = repr(client.detokenize([wrong]))
    return problem("tokenizer_mismatch.vocabulary", token=wrong, got=got, wanted=repr(texts[wrong]))


def _compare_conversation(client: Client, reference: Reference) -> Problem | None:
    if not reference.conversation:
        return None
    try:
        served_ids = client.tokenize(CONVERSATION_TEST, None)
    except ProblemError as failure:
        if failure.problem.params.get("status") != 400:
            raise
        return warning("prompt_mismatch.conversation", got=failure.problem.params["cause"])  # its template refuses
    if served_ids == reference.conversation or reference.date_explains(len(served_ids) - len(reference.conversation)):
        return None
    return warning("prompt_mismatch.conversation", got=repr(client.detokenize(served_ids)[-_QUOTED_CHARACTERS:]))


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
    by_scores = judge(compare(reference.probes, listed.scores), reference, report)  # the drift stands either way
    if listed.are_complete:
        return by_scores
    report.tuning_kept = None
    return by_words or warning("not_checked.unlisted")
