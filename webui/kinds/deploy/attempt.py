"""One life of a deployment's engine: start it, check it, and serve until it is replaced or crashes."""

import time
from contextlib import suppress
from typing import NoReturn

from webui.core.events import Run
from webui.core.problems import ProblemError, error, warning
from webui.core.verdicts import Report
from webui.evaluation.asking import Replier
from webui.evaluation.confidence import Coverage
from webui.evaluation.predicting import Calibrator, out_of_reach
from webui.kinds.deploy import gate
from webui.kinds.deploy.result import DeployResult
from webui.kinds.deploy.routing import HeldRoutes
from webui.kinds.deploy.spec import DeploySpec
from webui.kinds.deploy.versions import Version, Versions
from webui.models.folder import read_card
from webui.models.locate import local_folder
from webui.serve.gateway.routes import Route
from webui.serve.gateway.routes import find as find_route
from webui.serve.launch import Launch
from webui.serve.registry import default_engine, engines
from webui.serve.running import RunningEngine
from webui.system.processes import own_id
from webui.verify.artefact import check_adapters, checked_engine, is_on_default_engine, keep_verdict
from webui.verify.checks import Scope

_POLL_SECONDS = 0.5
_MAX_DRAIN_SECONDS = 300
_DRAINED_IDLE_SECONDS = 1
_IMAGE_SIGN = "🖼"  # stands for an image in the prompts of a report


class Attempt:
    def __init__(
        self, spec: DeploySpec, launch: Launch, identities: dict[str, str | None], run: Run, is_restart: bool
    ) -> None:
        """`identities` are those of the spec's models, as they were loaded."""
        self._identities = identities
        self._spec = spec
        self._launch = launch
        self._run = run
        self._is_restart = is_restart
        self._url = f"http://127.0.0.1:{spec.port}/v1"
        self.routes = HeldRoutes(run)

    def serve_until_replaced(self) -> None:
        """Raises a ProblemError if the engine can't start or dies, and SystemExit if the model fails its check."""
        launch = self._launch
        events = self._run.events

        other_owners = self.routes.other_owners()
        names = list(launch.served)
        if self._is_restart:  # a name that another deployment has taken since the crash stays with that one
            names = [name for name in names if name not in other_owners]
        if not names:
            events.problem(warning("cancelled.replaced", job=other_owners[launch.name].job))
            return

        scope = Scope(as_server=True, thorough=self._spec.thorough)
        with checked_engine(launch, self._run, scope=scope) as (engine, report):
            if is_on_default_engine(launch):
                keep_verdict(launch.source, self._run, report)
            if engine is None:
                events.report(report)
                raise SystemExit(1)  # the report says why
            if launch.adapters:
                report = check_adapters(launch, engine, report, self._run, scope)

            events.report(report)
            if report.verdict == "fail" and not self._spec.force:
                self._withhold()
            if self._spec.gate and not self._is_restart:
                live = self.routes.other_owners().get(launch.name)
                gate.require_not_worse(self._spec, launch, engine.client, live, self._run)

            routes = self._routes_to(engine, names, self._min_logprob(engine))
            self._try_routes(routes, report)
            self._announce(engine, report, routes[0])
            self._serve(engine, routes)

    def _min_logprob(self, engine: RunningEngine) -> float | None:
        """Raises if this engine's replies to the held-out rows can't reach the target."""
        target = self._spec.target_accuracy
        if target is None:
            return None
        # The spec's own folder has the lineage. The launch's may be a copy that was merged for this engine.
        calibrator = Calibrator(local_folder(self._spec.model, self._run.workspace), self._run.workspace)
        calibration, threshold = calibrator.threshold(Replier(engine.client), target, self._run)
        self._run.events.result(DeployResult(coverage=Coverage.of(calibration, threshold)))
        if threshold is None:
            raise error("no_calibration.out_of_reach", **out_of_reach(calibration, target))
        return threshold.logprob

    def _routes_to(self, engine: RunningEngine, names: list[str], min_logprob: float | None) -> list[Route]:
        max_requests = self._spec.max_requests or engines()[self._launch.engine].max_requests
        routes = []
        for name in names:
            version = self._version_of(name)
            route = Route(
                name=name,
                job=self._run.job,
                socket=engine.socket,
                version=version.number,
                served_model=version.model_name,
                system=self._launch.systems.get(name),
                logs_requests=self._logs_requests(name),
                min_logprob=min_logprob,
                max_requests=max_requests,
                max_choices=self._launch.max_choices,
                worker=own_id(),
            )
            routes.append(route)
        return routes

    def _logs_requests(self, name: str) -> bool:
        """A name logs from when that is asked for until it is stopped, whichever version serves it."""
        earlier = find_route(self._run.workspace, name)
        return self._spec.log_requests or bool(earlier and earlier.logs_requests and not self._spec.stop_logging)

    def _version_of(self, name: str) -> Version:
        versions = Versions(self._run.workspace, name)
        return versions.numbered(self._spec, self._identities[self._spec.serving_only(name).model])

    def _try_routes(self, routes: list[Route], report: Report) -> None:
        """Fails the job, with the cause in its report, unless the gateway's URL leads to this engine."""
        try:
            self.routes.try_out(routes, self._url)
        except ProblemError as failure:
            report.note("smoke", failure.problem)
            self._run.events.report(report)
            self._withhold()

    def _withhold(self) -> NoReturn:
        """Offers what the user can try next, and fails the job."""
        source = self._launch.source
        events = self._run.events
        if not is_on_default_engine(self._launch) and read_card(source.folder).verdict != "fail":
            events.problem(warning("engine_failed.suspect", action=self._spec.on_engine(default_engine(source).name)))
        if not self._spec.force:
            events.problem(warning("withheld.any", action=self._spec.changed(force=True)))
        raise SystemExit(1)  # the report says why

    def _announce(self, engine: RunningEngine, report: Report, route: Route) -> None:
        """Reports how to call the deployment. Its warnings are given once, and not again after a crash."""
        events = self._run.events
        if not self._is_restart:
            if report.verdict == "fail":
                events.problem(warning("overridden.any"))
            if cause := engine.client.describe().not_batching:
                events.problem(warning("slow_path.serving", cause=cause))

        text_prompts = (reply.prompt for reply in report.replies if _IMAGE_SIGN not in reply.prompt)
        result = DeployResult(
            url=self._url,
            version=route.version,
            served_model=route.served_model,
            socket=engine.socket,
            system=route.system,
            logs_requests=route.logs_requests,
            example=next(text_prompts, None),
            context=engine.client.describe().context,
        )
        events.result(result)

    def _serve(self, engine: RunningEngine, routes: list[Route]) -> None:
        self.routes.confirm(routes)
        self._run.events.phase("serving")
        while self.routes.take_traffic:
            self.routes.refresh()
            time.sleep(_POLL_SECONDS)
            was_stalled = engine.health.is_stalled
            engine.health.look()
            if engine.health.is_stalled != was_stalled:
                self.routes.mark_stalled(engine.health.is_stalled)
                self._run.events.phase("stalled" if engine.health.is_stalled else "serving")
        self._run.events.problem(warning("cancelled.replaced", job=self.routes.successor))
        _drain(engine)


def _drain(engine: RunningEngine) -> None:
    """Waits for the engine to finish the replies that it has begun."""
    deadline = time.monotonic() + _MAX_DRAIN_SECONDS
    with suppress(ProblemError):  # its successor is serving, so its own end is no failure
        while True:
            time.sleep(_POLL_SECONDS)
            engine.health.look()
            if engine.health.idle_seconds >= _DRAINED_IDLE_SECONDS or time.monotonic() >= deadline:
                return
