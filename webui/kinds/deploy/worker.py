"""A deployment: it takes traffic only after its check, and is started again if its engine crashes."""

import shlex
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager

from webui.core.events import Run
from webui.core.fields import as_name
from webui.core.problems import Problem, ProblemError, error, warning
from webui.core.verdicts import Report
from webui.kinds.deploy.choice import choose
from webui.kinds.deploy.result import DeployResult
from webui.kinds.deploy.room import float32_outgrows
from webui.kinds.deploy.spec import DeploySpec
from webui.kinds.merge.worker import stand_alone
from webui.models.folder import read_card
from webui.models.locate import Source, fetch
from webui.models.precision import stored_precision
from webui.serve import routes
from webui.serve.client import Client
from webui.serve.launch import Launch
from webui.serve.registry import default_engine, engines
from webui.serve.running import RunningEngine
from webui.system import keys
from webui.system.devices import held_cards
from webui.verify.artefact import check_adapters, checked_engine, is_on_default_engine, keep_verdict, made_from

MOST_RESTARTS, _RESTART_WINDOW_SECONDS = 3, 3600
_RESTART_SECONDS = 600  # for which clients are told to try again
_GATEWAY_WAIT_SECONDS = 60
_DRAIN_SECONDS = 300
_CURED_BY_DEFAULT_ENGINE = ("engine_failed", "engine_unsupported", "cuda_mismatch")


def deploy(spec: DeploySpec, run: Run) -> None:
    crashes: list[float] = []
    with _launch(spec, run) as launch:
        while True:
            own: list[routes.Route] = []
            try:
                return _serve(spec, launch, run, own, is_first=not crashes)
            except ProblemError as failure:
                crashes = [each for each in crashes if each > time.monotonic() - _RESTART_WINDOW_SECONDS]
                if not own:  # it never got as far as serving
                    raise ProblemError(_with_fix(failure.problem, spec, launch)) from failure
                if len(crashes) >= MOST_RESTARTS:
                    raise error(
                        "engine_failed.often",
                        count=len(crashes) + 1,
                        cause=failure.problem,
                        detail=failure.problem.detail,
                    ) from failure
                crashes.append(time.monotonic())
                noted = {"number": len(crashes), "most": MOST_RESTARTS, "time": time.strftime("%Y-%m-%d %H:%M")}
                run.events.problem(
                    warning("engine_failed.restarted", cause=failure.problem, detail=failure.problem.detail, **noted)
                )
                for route in own:
                    if (now := routes.find(run.workspace, route.name)) and now.job == route.job:
                        routes.publish(
                            run.workspace, route.model_copy(update={"back_by": time.time() + _RESTART_SECONDS})
                        )


def _with_fix(found: Problem, spec: DeploySpec, launch: Launch) -> Problem:
    if found.key == "out_of_memory.context":
        return found.with_action(spec.changed(max_length=int(found.params["fits"])))
    if not is_on_default_engine(launch) and found.code in _CURED_BY_DEFAULT_ENGINE:
        return found.with_action(spec.on_engine(default_engine(launch.source).name))
    return found


def _too_large_merged(spec: DeploySpec, source: Source, run: Run) -> Problem | None:
    adapter = made_from(source, run) if source.format == "safetensors" and not source.adapter else None
    if adapter is None or stored_precision(source) != "float32":
        return None
    return float32_outgrows(source.weights, held_cards(), spec.changed(model=str(adapter.folder)))


@contextmanager
def _launch(spec: DeploySpec, run: Run) -> Iterator[Launch]:
    assert spec.name
    source, *more = (fetch(each, run, spec.trust_remote_code) for each in (spec.model, *spec.adapters))
    launch = Launch(
        source=source,
        name=spec.name,
        adapters={as_name(each.folder.name): each for each in more},
        context=spec.max_length,
        batches=True,
        image_hosts=spec.image_hosts,
        flags=shlex.split(spec.engine_flags or ""),
    )
    choice = choose(spec, launch, on_gpu=bool(held_cards()))
    if launch.flags and choice.engine.program is None:
        raise error("invalid_option.builtin_flags")
    for note in filter(None, [*choice.notes, _too_large_merged(spec, source, run)]):
        run.events.problem(note)
    engine = choice.engine
    run.events.resolved(spec.changed(engine=engine.name, max_requests=spec.max_requests or engine.max_requests))
    run.events.result(DeployResult(engine=engine.name, model=spec.name))
    draft = run.workspace.draft(run.job)  # the job's end removes it, however that comes
    try:
        source = stand_alone(source, draft, run) if choice.merge_first else source
        yield launch.model_copy(update={"source": source, "engine": engine.name})
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _serve(spec: DeploySpec, launch: Launch, run: Run, own: list[routes.Route], is_first: bool) -> None:
    """Until it is replaced. `own` gets its routes once they take traffic."""
    events, url = run.events, f"http://127.0.0.1:{spec.port}/v1"
    taken = [each for each in routes.live(run.workspace) if each.job != run.job and each.confirmed]
    # After a crash, a name that another deployment has taken meanwhile stays with that one.
    names = [name for name in launch.served if is_first or name not in [each.name for each in taken]]
    if not names:
        return events.problem(
            warning("cancelled.replaced", job=next(each.job for each in taken if each.name == launch.name))
        )
    with checked_engine(launch, run) as (engine, report):
        if is_on_default_engine(launch):
            keep_verdict(launch.source, run, report)
        report = check_adapters(launch, engine, report, run) if engine and launch.adapters else report
        admitted, key = report.verdict != "fail" or spec.force, keys.new_key()
        limit = spec.max_requests or engines()[launch.engine].max_requests
        made = (
            [routes.Route(name=name, job=run.job, socket=engine.socket, max_requests=limit) for name in names]
            if engine
            else []
        )
        if made and admitted:
            admitted = _open_routes(made, key, url, report, run)
        events.report(report)
        if engine is None or not admitted:
            if engine and not is_on_default_engine(launch) and read_card(launch.source.folder).verdict != "fail":
                events.problem(
                    warning("engine_failed.suspect", action=spec.on_engine(default_engine(launch.source).name))
                )
            if engine and not spec.force:
                events.problem(warning("withheld.any", action=spec.changed(force=True)))
            raise SystemExit(1)  # the report says why
        if report.verdict == "fail" and is_first:
            events.problem(warning("overridden.any"))
        if is_first and (cause := engine.client.describe().not_batching):
            events.problem(warning("slow_path.serving", cause=cause))
        system = read_card(launch.source.folder).system
        example = next((each.prompt for each in report.replies if "🖼" not in each.prompt), None)
        context = engine.client.describe().context
        events.result(DeployResult(url=url, socket=engine.socket, system=system, example=example, context=context))
        own += [route.model_copy(update={"confirmed": True}) for route in made]
        _serve_until_replaced(engine, own, run)


def _open_routes(made: list[routes.Route], key: str, url: str, report: Report, run: Run) -> bool:
    try:
        for route in made:
            routes.publish(run.workspace, route.model_copy(update={"trial_key": keys.digest(key)}))
            _reach_through_gateway(url, route.name, run.job, key)
    except ProblemError as failure:
        report.note("smoke", failure.problem)
        return False
    return True


def _serve_until_replaced(engine: RunningEngine, own: list[routes.Route], run: Run) -> None:
    for mine in own:
        routes.publish(run.workspace, mine)
    run.events.phase("serving")
    successor = None
    while own:
        for mine in list(own):
            if (route := routes.find(run.workspace, mine.name)) and route.job != mine.job and route.confirmed:
                own.remove(mine)
                successor = route.job
            elif route is None or (route.job != mine.job and not routes.is_listening(route.socket)):
                routes.publish(run.workspace, mine)  # a successor took the name, and then failed
        _idle_seconds(engine)
    run.events.problem(warning("cancelled.replaced", job=successor))
    deadline = time.monotonic() + _DRAIN_SECONDS
    while _idle_seconds(engine) < 1 and time.monotonic() < deadline:
        pass


def _reach_through_gateway(url: str, name: str, job: str, key: str) -> None:
    """The URL must lead to this very job: an old process on the port would answer just as fluently."""
    deadline = time.monotonic() + _GATEWAY_WAIT_SECONDS
    with Client(url=url, model=name, key=key) as client:
        while True:
            try:
                return client.confirm(job)
            except ProblemError as failure:
                is_busy = failure.problem.params.get("status") == 429  # clients that waited for this name came first
                if not (is_busy or failure.problem.key == "api_error.unreachable") or time.monotonic() > deadline:
                    raise
            time.sleep(0.5)


def _idle_seconds(engine: RunningEngine) -> float:
    """After a short wait. Raises if the engine has died."""
    time.sleep(0.5)
    return engine.client.describe().idle_seconds
