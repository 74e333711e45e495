"""Ask a model a file's questions, many at once, and count the answers that match."""

from concurrent.futures import ThreadPoolExecutor
from itertools import islice

from webui.data import dataset
from webui.data.layouts import Conversation
from webui.events import Run
from webui.models.folder import read_card
from webui.models.locate import find
from webui.problems import ProblemError, error, warning
from webui.serve.choice import native_engine
from webui.serve.client import Client
from webui.serve.engine import start_engine
from webui.serve.launch import Launch
from webui.specs import EvalSpec

AT_ONCE = 16
_SPARE_TOKENS = 8  # beyond the expected answer's. A reply that is longer than that can't match.
_THINKING_TOKENS = 2048


def _matches(client: Client, row: Conversation, spare_tokens: int) -> bool | None:
    """None if the row does not fit the context."""
    wanted = row.messages[-1]["content"].strip()
    try:
        limit = len(client.encode(wanted)) + spare_tokens
        reply = client.complete(messages=row.messages[:-1], temperature=0, max_tokens=limit)
    except ProblemError as failure:
        if "context_length_exceeded" in failure.problem.detail:
            return None
        raise
    return reply["choices"][0]["message"]["content"].strip() == wanted


def evaluate(spec: EvalSpec, run: Run) -> None:
    events, accounts = run.events, dataset.Accounts()
    events.phase("fetching")
    source = find(spec.model, run.workspace, trust_remote_code=spec.trust_remote_code)
    options = spec.reading().changed(system=spec.system or read_card(source.folder).system)
    answered = (row for row in dataset.stream(options, accounts, takes_images=False) if row.messages and not row.tools)
    if not (rows := list(islice(answered, spec.limit))):
        raise error("no_rows.empty", file=accounts[0].file)
    for each in dataset.warnings(accounts):
        events.problem(each)

    events.phase("loading")
    launch, outcomes = Launch(source=source, name="candidate", engine=native_engine(source), batches=True), []
    with start_engine(launch) as engine, ThreadPoolExecutor(AT_ONCE) as pool:
        events.set(engine=launch.engine)
        events.phase("evaluating")
        spare = _THINKING_TOKENS if launch.thinks else _SPARE_TOKENS
        for outcome in pool.map(lambda row: _matches(engine.client, row, spare), rows):
            outcomes.append(outcome)
            events.progress(len(outcomes), len(rows))
    if too_long := outcomes.count(None):
        events.problem(warning("row_too_long.unasked", count=too_long))
    events.set(metrics={"exact_match": outcomes.count(True) / len(rows), "rows": len(rows)})
