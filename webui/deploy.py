"""The server jobs: a deployment, which takes traffic only after its check, and a model loaded for Chat."""

import time

from webui.events import Run
from webui.models.folder import read_card
from webui.models.locate import find
from webui.problems import ProblemError, warning
from webui.serve import routes
from webui.serve.client import Client
from webui.serve.engine import Engine, start_engine
from webui.specs import ChatSpec, DeploySpec
from webui.verify.worker import checked_engine, keep_verdict

CHAT_IDLE_SECONDS = 15 * 60
_GATEWAY_WAIT_SECONDS = 60
_DRAIN_SECONDS = 300


def deploy(spec: DeploySpec, run: Run) -> None:
    assert spec.name and spec.port
    events = run.events
    events.phase("fetching")
    source = find(spec.model, run.workspace, trust_remote_code=spec.trust_remote_code)
    events.set(engine="builtin", model=spec.name, resolved=spec.changed(engine="builtin").model_dump())
    with checked_engine(source, run, spec.name) as (engine, report):
        keep_verdict(source, run, report)
        url = f"http://127.0.0.1:{spec.port}/v1"
        admitted = report.verdict != "fail" or spec.force
        if engine and admitted:
            route = routes.Route(name=spec.name, job=run.job, socket=engine.socket)
            routes.publish(run.workspace, route)
            try:
                _reach_through_gateway(url, spec.name, run.job)
            except ProblemError as failure:
                report.note("smoke", failure.problem)
                admitted = False
        events.report(report)
        if engine is None or not admitted:
            if engine and not spec.force:
                events.problem(warning("withheld.any", action=spec.changed(force=True)))
            raise SystemExit(1)  # the report says why
        if report.verdict == "fail":
            events.problem(warning("overridden.any"))
        system = read_card(source.folder).system
        events.set(url=url, socket=engine.socket, system=system, example=report.replies[0].prompt)
        events.phase("serving")
        _serve_until_replaced(engine, route.model_copy(update={"confirmed": True}), run)


def _serve_until_replaced(engine: Engine, own: routes.Route, run: Run) -> None:
    routes.publish(run.workspace, own)
    while (route := routes.find(run.workspace, own.name)) is None or route.job == own.job or not route.confirmed:
        if route is None or not routes.is_listening(route.socket):  # a successor took the name, and then failed
            routes.publish(run.workspace, own)
        _idle_seconds(engine)
    run.events.problem(warning("cancelled.replaced", job=route.job))
    deadline = time.monotonic() + _DRAIN_SECONDS
    while _idle_seconds(engine) < 1 and time.monotonic() < deadline:
        pass


def _reach_through_gateway(url: str, name: str, job: str) -> None:
    """The URL must lead to this very job: an old process on the port would answer just as fluently."""
    deadline = time.monotonic() + _GATEWAY_WAIT_SECONDS
    with Client(url=url, model=name) as client:
        while True:
            try:
                return client.confirm(job)
            except ProblemError as failure:
                if failure.problem.key != "api_error.unreachable" or time.monotonic() > deadline:
                    raise
            time.sleep(0.5)


def _idle_seconds(engine: Engine) -> float:
    """After a short wait. Raises if the engine has died."""
    time.sleep(0.5)
    return engine.client.describe()["idle_seconds"]


def load_for_chat(spec: ChatSpec, run: Run) -> None:
    run.events.phase("fetching")
    source = find(spec.model, run.workspace, trust_remote_code=spec.trust_remote_code)
    run.events.phase("loading")
    with start_engine(source, "chat") as engine:
        run.events.set(engine="builtin", model="chat", socket=engine.socket)
        run.events.phase("serving")
        while _idle_seconds(engine) < CHAT_IDLE_SECONDS:
            pass
