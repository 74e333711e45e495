"""A deployment takes traffic only after its check, and is started again if its engine crashes."""

import time

from webui.core.events import Run
from webui.core.problems import Problem, ProblemError, error, warning
from webui.kinds.deploy.attempt import Attempt
from webui.kinds.deploy.launching import on_engine, prepared_launch
from webui.kinds.deploy.result import DeployResult
from webui.kinds.deploy.spec import DeploySpec
from webui.models.locate import identity_of
from webui.serve.launch import Launch
from webui.serve.registry import default_engine
from webui.verify.artefact import is_on_default_engine

MAX_RESTARTS = 3
_RESTART_WINDOW_SECONDS = 3600  # an older crash does not count towards that limit
_CURED_BY_DEFAULT_ENGINE = ("engine_failed", "engine_unsupported", "cuda_mismatch")


def deploy(spec: DeploySpec, run: Run) -> None:
    crash_times: list[float] = []
    identities = _identities(spec, run)
    run.events.result(DeployResult(identity=identities[spec.model]))
    with prepared_launch(spec, run) as launch:
        while True:
            if crash_times:
                _require_unchanged(identities, _identities(spec, run))
            attempt = Attempt(spec, launch, identities, run, is_restart=bool(crash_times))
            try:
                attempt.serve_until_replaced()
                return
            except ProblemError as failure:
                if not attempt.routes.take_traffic and _may_change_engine(failure.problem, spec, launch):
                    run.events.problem(
                        warning("engine_changed.failed", cause=failure.problem, detail=failure.problem.detail)
                    )
                    launch = on_engine(launch, default_engine(launch.source), spec, run)
                    continue
                if not attempt.routes.take_traffic:
                    raise ProblemError(_with_fix(failure.problem, spec, launch)) from failure
                run.events.phase("loading")  # from here on, nobody may take it for serving
                crash_times = [*_recent(crash_times), time.monotonic()]
                _report_crash(failure, len(crash_times), run)


def _identities(spec: DeploySpec, run: Run) -> dict[str, str | None]:
    return {model: identity_of(model, run.workspace) for model in (spec.model, *spec.adapters)}


def _require_unchanged(deployed: dict[str, str | None], now: dict[str, str | None]) -> None:
    """A restart must not put files that nobody deployed behind the clients' name."""
    for model, identity in deployed.items():
        if now[model] != identity:
            raise error("outdated.restart", name=model)


def _recent(crash_times: list[float]) -> list[float]:
    window_start = time.monotonic() - _RESTART_WINDOW_SECONDS
    return [crash_time for crash_time in crash_times if crash_time > window_start]


def _report_crash(failure: ProblemError, crash_count: int, run: Run) -> None:
    """Warns that the engine is starting again, or raises if it has crashed too often."""
    cause = failure.problem
    if crash_count > MAX_RESTARTS:
        raise error("engine_failed.often", count=crash_count, cause=cause, detail=cause.detail) from failure
    restarted = warning(
        "engine_failed.restarted",
        cause=cause,
        detail=cause.detail,
        number=crash_count,
        most=MAX_RESTARTS,
        time=time.strftime("%Y-%m-%d %H:%M"),
    )
    run.events.problem(restarted)


def _may_change_engine(cause: Problem, spec: DeploySpec, launch: Launch) -> bool:
    """An engine that Tuneproof chose, and that can't start here, makes way for the default one."""
    was_chosen_by_user = bool(spec.engine or spec.engine_flags)
    may_be_cured = cause.code in (*_CURED_BY_DEFAULT_ENGINE, "out_of_memory")
    return may_be_cured and not was_chosen_by_user and not is_on_default_engine(launch)


def _with_fix(cause: Problem, spec: DeploySpec, launch: Launch) -> Problem:
    """Adds to a failure to start the deployment that would avoid it, if there is one."""
    if cause.key == "out_of_memory.context":
        return cause.with_action(spec.changed(max_length=int(cause.params["fits"])))
    if not is_on_default_engine(launch) and cause.code in _CURED_BY_DEFAULT_ENGINE:
        return cause.with_action(spec.on_engine(default_engine(launch.source).name))
    return cause
