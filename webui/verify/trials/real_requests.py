"""Try a server with the kinds of request that programs will send it. The same weights can fail these on another."""

from collections.abc import Callable
from functools import partial

from webui.core.events import Events
from webui.core.problems import Problem, ProblemError
from webui.core.verdicts import Check, Report
from webui.data.tokenize import traits
from webui.serve.client import Client
from webui.serve.protocol.facts import EngineFacts
from webui.verify.allowance import allowed_drift, coarsest
from webui.verify.reference import Reference
from webui.verify.trials import load, parsing

_Trial = Callable[[], Problem | None]


def try_real_requests(
    client: Client,
    engine: EngineFacts | None,
    reference: Reference | None,
    report: Report,
    events: Events,
    thorough: bool,
) -> None:
    """Notes each result in the report, and counts it towards the smoke chat. `engine` is None for a URL."""
    trials = trials_from_data(client, engine, reference) if reference else {}
    if engine:
        trials["spelling"] = partial(parsing.try_spelling, client, engine)
    if engine and (form := engine.reply_forms.get(str(client.model))):
        trials["reply_form"] = partial(parsing.try_reply_form, client, form, reference)
    precisions = engine.precisions if engine else ["bfloat16"]
    allowed = allowed_drift(reference, coarsest([report.precision or "float32", *precisions]))
    trials["concurrent"] = partial(load.try_concurrent, client, allowed)
    report.context = engine.context if engine else load.trained_context(reference)
    if report.context:
        trials["long_prompt"] = partial(load.try_long_prompt, client, report, engine is not None, thorough)

    events.phase("trying")
    for done, (name, trial) in enumerate(trials.items()):
        events.progress(done, len(trials))
        try:
            found = trial()
        except ProblemError as failure:
            found = failure.problem
        report.requests[name] = Check.of(found)
        report.note("smoke", found)


def trials_from_data(client: Client, engine: EngineFacts | None, reference: Reference) -> dict[str, _Trial]:
    trials: dict[str, _Trial] = {}
    for trait, exchange in reference.exchanges.items():
        if trait == traits.JSON:
            trials["schema"] = partial(parsing.try_schema, client, engine, exchange)
        elif engine is None or engine.takes_tools:
            trials[trait] = partial(parsing.try_calls, client, engine, exchange)
    if probe := parsing.probe_with_reasoning(reference):
        trials[traits.REASONING] = partial(parsing.try_reasoning, client, engine, probe)
    return trials
