"""Score a new version beside the one that is serving, before it takes that one's name."""

from itertools import islice

from webui.admission.subject import deployed_folder
from webui.core.events import Run
from webui.core.problems import error, warning
from webui.data import dataset
from webui.data.conversation import Conversation
from webui.data.images import store_in
from webui.data.options import DataOptions
from webui.data.scorers.answers import expected_answer
from webui.data.scorers.registry import scorers, suggest
from webui.evaluation.responses import Asker
from webui.kinds.deploy.result import ChangedRow, DeployResult, GateResult
from webui.kinds.deploy.spec import MIN_GATE_ROWS, DeploySpec
from webui.kinds.deploy.versions import Versions
from webui.models.locate import identity_of
from webui.serve.client import Client
from webui.serve.gateway.routes import Route
from webui.serve.launch import Launch
from webui.verify.seen import Seen, seen_by

_MAX_ROWS = 5000
_SHOWN_CHARACTERS = 500


def require_not_worse(spec: DeploySpec, launch: Launch, new: Client, live: Route | None, run: Run) -> None:
    """Raises unless the new version is shown to be about as good as the live one."""
    if live is None:
        _require_no_rival(spec, launch, run)
        run.events.problem(warning("gate.alone", name=launch.name))
        return
    rows = _fair_rows(_read_rows(spec, run), spec, launch, live, run)
    scorer = scorers()[spec.gate_score] if spec.gate_score else suggest(rows)
    rows = [scorer.scored_part(row) for row in rows]

    run.events.phase("gate_new")
    new_replies, scores = Asker(new, run.events).scored_replies(rows, scorer)
    run.events.phase("gate_live")
    with Client(socket=live.socket, model=live.name) as client:
        live_replies, live_scores = Asker(client, run.events).scored_replies(rows, scorer)
    compared = list(map(_changed_row, rows, live_replies, new_replies, live_scores, scores))
    result = GateResult.of(compared, scorer.name, live.served_model or live.name)
    run.events.metrics(result.model_dump(include={"rows", "score", "live_score", "better", "worse", "within_noise"}))
    run.events.result(DeployResult(gate=result))

    figures = {"score": result.score, "live_score": result.live_score, "rows": result.rows, "name": live.name}
    if result.holds_back:
        raise error(f"gate.{result.obstacle}", action=_without_gate(spec), drop=result.possible_drop, **figures)
    if result.score < result.live_score:
        run.events.problem(warning("gate.lower", **figures))


def _fair_rows(rows: list[Conversation], spec: DeploySpec, launch: Launch, live: Route, run: Run) -> list[Conversation]:
    """Leaves out the rows that only the new version was trained on. They would make up for its losses on others."""
    live_folder = deployed_folder(live, run.workspace)
    seen_by_live = seen_by(live_folder, run.workspace) if live_folder else Seen()
    seen_by_new = seen_by(launch.source.folder, run.workspace)
    fair = [row for row in rows if row not in seen_by_new or row in seen_by_live]
    counts = {"count": len(rows) - len(fair), "total": len(rows)}
    if len(fair) < MIN_GATE_ROWS:
        raise error("gate.trained", least=MIN_GATE_ROWS, action=_without_gate(spec), **counts)
    if len(fair) < len(rows):
        run.events.problem(warning("held_out_overlap.gate", **counts))
    return fair


def _without_gate(spec: DeploySpec) -> DeploySpec:
    return spec.changed(gate=None, gate_score=None)


def _require_no_rival(spec: DeploySpec, launch: Launch, run: Run) -> None:
    """Raises if the name's latest version is another model, which is paused or stopped and so can't be asked."""
    history = Versions(run.workspace, launch.name).history()
    if not history.served:
        return
    latest = history.version(history.served[-1])
    identity = identity_of(spec.model, run.workspace)
    is_same_model = latest.identity == identity if identity else latest.spec.model == spec.model
    if not is_same_model:
        raise error("gate.absent", name=launch.name, model=latest.model_name, action=_without_gate(spec))


def _read_rows(spec: DeploySpec, run: Run) -> list[Conversation]:
    run.events.phase("reading")
    accounts = dataset.Accounts()
    options = DataOptions(data=str(spec.gate))
    stream = dataset.stream(options, accounts, keep=store_in(run.folder / "images"))
    rows = list(islice((row for row in stream if row.messages and not row.is_bad), _MAX_ROWS))
    if len(rows) < MIN_GATE_ROWS:
        raise error("gate.few_rows", rows=len(rows), least=MIN_GATE_ROWS)
    for problem in dataset.warnings(accounts):
        run.events.problem(problem)
    return rows


def _changed_row(
    row: Conversation, live_reply: str | None, new_reply: str | None, live_score: float, score: float
) -> ChangedRow:
    return ChangedRow(
        line=row.line,
        prompt=row.question_text[:_SHOWN_CHARACTERS],
        wanted=expected_answer(row)[:_SHOWN_CHARACTERS],
        live_reply=(live_reply or "")[:_SHOWN_CHARACTERS],
        new_reply=(new_reply or "")[:_SHOWN_CHARACTERS],
        live_score=live_score,
        score=score,
    )
