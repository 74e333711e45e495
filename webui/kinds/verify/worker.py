"""Check a model folder, or an OpenAI-compatible URL, against a reference."""

import os

from webui.core.events import Run
from webui.core.problems import ProblemError
from webui.core.verdicts import Report
from webui.kinds.verify.result import VerifyResult
from webui.kinds.verify.spec import VerifySpec
from webui.models.locate import Source, fetch
from webui.models.prompting.system_prompt import system_of
from webui.serve.client import Client
from webui.verify.artefact import check_folder, checked_engine, launch_for_check, reference_for
from webui.verify.checks import Scope, check_foreign


def verify(spec: VerifySpec, run: Run) -> None:
    adapter = fetch(spec.adapter, run, spec.trust_remote_code, spec.base) if spec.adapter else None
    if spec.is_url:
        _check_url(spec, adapter, run)
    else:
        _check_model(spec, adapter, run)


def _check_model(spec: VerifySpec, adapter: Source | None, run: Run) -> None:
    try:
        source = fetch(spec.target, run, spec.trust_remote_code, spec.base)
    except ProblemError as failure:
        if failure.problem.code != "wrong_base":
            raise
        report = Report()
        report.note("files", failure.problem)
        run.events.report(report)
        return
    run.events.output(source.folder)
    scope = Scope(thorough=spec.thorough)
    if not (adapter or spec.base or spec.data):
        check_folder(source, run, scope=scope)
        return
    # A question about another adapter or base is no verdict on the folder, so its card stays as it is.
    reference = reference_for(adapter or source, run, spec.data)
    with checked_engine(launch_for_check(source), run, reference, adapter, scope) as (_, report):
        run.events.report(report)


def _check_url(spec: VerifySpec, adapter: Source | None, run: Run) -> None:
    reference = reference_for(adapter, run, spec.data) if adapter else None
    if adapter and reference:
        reference.system = system_of(adapter)
    report = Report()
    key = os.environ.get("TUNEPROOF_VERIFY_KEY")
    with Client(url=spec.target, model=spec.served_name, key=key) as client:
        try:
            client.with_only_model()
        except ProblemError as failure:
            report.note("smoke", failure.problem)
        else:
            asked = client.with_free_replies() if client.is_tuneproof() else client
            check_foreign(asked, reference, report, run.events, Scope(as_server=True, thorough=spec.thorough))
        run.events.result(VerifyResult(model=client.model))
    run.events.report(report)
