"""Checking a server through its URL alone, and saving the report."""

import json

import pytest

from tests import support
from tests.support import EN, copy_models, mock_server, openai_like, reference_of, run, tuneproof
from webui.kinds.deploy.spec import DeploySpec
from webui.kinds.verify.spec import VerifySpec


@pytest.fixture(scope="module")
def site(tmp_path_factory, trained, base):
    with support.managed(tmp_path_factory.mktemp("site")) as manager:
        copy_models(trained, manager, "tuned", "merged")
        jobs = [
            manager.submit(DeploySpec(model=model, name=name))
            for model, name in (("merged", "right"), (str(base), "wrong"))
        ]
        yield manager, [support.settle(manager, job) for job in jobs]


def check(site, name):
    manager, jobs = site
    return run(manager, VerifySpec(target=jobs[0].result.url, adapter="tuned", served_name=name)).state.report


def test_a_model_without_a_reference_serves_but_does_not_pass(site):
    _, (_, job) = site  # the base, served as "wrong"
    assert (job.serving, job.state.verdict, job.state.report.checks["kept"].status) == (True, "warn", "skipped")


def test_a_sound_server_passes_all_that_a_url_can_show(site):
    report = check(site, "right")
    assert [result.status for result in report.checks.values()] == ["skipped", "pass", "pass", "pass", "pass"]
    assert report.tuning_kept == pytest.approx(1, abs=1e-3) and report.drift < 1e-3


def test_a_server_that_does_not_supply_the_system_prompt_is_pointed_out(manager, trained):
    probes = reference_of(copy_models(trained, manager, "tuned")).probes

    def answer(method, path, body):
        messages = json.loads(body)["messages"]
        probe = next((probe for probe in probes if probe.messages == messages), None)
        usage = {"prompt_tokens": len(probe.prompt_ids) if probe else 9}
        return openai_like(text=probe.reply if probe else "Hm", usage=usage)(method, path, body)

    with mock_server(answer) as url:
        report = run(manager, VerifySpec(target=url, adapter="tuned", served_name="theirs")).state.report
    assert report.checks["prompt"].problem.key == "prompt_mismatch.system_not_served"


def test_a_server_that_has_the_name_but_answers_with_the_base_fails(site):
    report = check(site, "wrong")
    assert (report.verdict, report.problems[0].code) == ("fail", "tuning_lost")


@pytest.mark.parametrize(
    ("says", "extra_tokens", "code"),
    [("reply", 0, "not_checked"), ("reply", 1, "prompt_mismatch"), ("base_reply", 0, "tuning_lost")],
)
def test_a_server_that_refuses_logprobs_is_judged_by_its_words_and_counts(manager, trained, says, extra_tokens, code):
    probes = reference_of(copy_models(trained, manager, "tuned")).probes

    def answer(method, path, body):
        asked = json.loads(body)
        probe = next((probe for probe in probes if probe.messages[-1] == asked["messages"][-1]), probes[0])
        usage = {"prompt_tokens": len(probe.prompt_ids) + extra_tokens}
        status = 400 if asked.get("logprobs") else 200
        respond = openai_like(status, text=getattr(probe, says), usage=usage)
        return respond(method, path, body)

    with mock_server(answer) as url:
        state = run(manager, VerifySpec(target=url, adapter="tuned", served_name="theirs")).state
    assert (state.verdict, state.problems[0].code) == ("warn" if code == "not_checked" else "fail", code)


@pytest.mark.parametrize(
    ("behaviour", "verdict", "said"),
    [
        ({}, "warn", "can't be read"),
        ({"status": 500}, "fail", "500: forward()"),
        ({"finish_reason": None}, "fail", "null"),
    ],
)
def test_without_an_adapter_a_server_gets_the_smoke_chat(manager, behaviour, verdict, said):
    with mock_server(openai_like(**behaviour)) as url:
        job = run(manager, VerifySpec(target=url))
    assert job.state.verdict == verdict and said in job.state.problems[0].message(EN)


def test_a_report_is_saved_as_json_and_as_a_page_that_needs_nothing_else_and_holds_no_key(manager, tmp_path):
    with mock_server(openai_like(text="<script>x</script>")) as url:
        tuneproof(manager, "verify", url, env={"TUNEPROOF_VERIFY_KEY": "sk-secret"})
    for name in ("report.json", "report.html"):
        assert tuneproof(manager, "report", "verify-1", tmp_path / name).returncode == 0
    saved = json.loads((tmp_path / "report.json").read_text())
    page = (tmp_path / "report.html").read_text()
    assert (saved["checks"]["smoke"]["status"], saved["replies"][0]["checked"]) == ("pass", "<script>x</script>")
    assert "&lt;script&gt;x" in page
    assert not any(markup in page for markup in ("<script", "src=", "href="))
    assert not any(b"sk-secret" in file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())
