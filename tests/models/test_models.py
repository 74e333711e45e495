import hashlib
import os
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.support import codes, mock_server, tuneproof
from webui.core.problems import ProblemError
from webui.jobs.worker_process import WORKER_ENVIRONMENT
from webui.models.catalog import SMALLEST, default_model
from webui.models.load import device, load_model
from webui.models.locate import Source
from webui.models.precision import choose_precision


def mirror(folder, refusal=None):
    """A hub mirror that serves files by name, and no listing."""

    def answer(method, path, body):
        file = folder / path.rpartition("/")[2]
        if refusal:
            return 401, {"x-error-code": refusal}, b"{}"
        if "/resolve/" not in path or not file.is_file():
            return 403, {}, b"{}"
        content = file.read_bytes()
        return 200, {"etag": hashlib.sha256(content).hexdigest(), "x-repo-commit": "a" * 40}, content

    return answer


def verify_from(manager, url, tmp_path):
    hub = {"HF_ENDPOINT": url, "HF_HOME": str(tmp_path / "hub"), "HF_HUB_DISABLE_IMPLICIT_TOKEN": "1"}
    tuneproof(manager, "verify", "owner/tiny", env=hub)
    return manager.recent()[0]


def test_a_mirror_without_a_file_listing_still_gives_the_whole_model(manager, base, tmp_path):
    with mock_server(mirror(base)) as url:
        job = verify_from(manager, url, tmp_path)
    assert job.state.report.checks["files"].status == "pass", job.log_tail()
    downloaded = {file.name for file in (tmp_path / "hub").rglob("snapshots/*/*")}
    assert downloaded == {file.name for file in base.iterdir()}


@pytest.mark.parametrize(("refusal", "key"), [("GatedRepo", "gated"), ("RepoNotFound", "unknown")])
def test_a_model_that_the_hub_refuses_gets_its_cause(manager, base, tmp_path, refusal, key):
    with mock_server(mirror(base, refusal)) as url:
        job = verify_from(manager, url, tmp_path)
    assert job.status == "failed"
    assert codes(job) == ["model_unavailable"]
    assert job.state.problems[0].key == f"model_unavailable.{key}"


@pytest.mark.parametrize(
    ("kind", "has_bfloat16", "stored", "chosen"),
    [
        ("cpu", False, "bfloat16", "float32"),
        ("mps", False, None, "float32"),
        ("cuda", True, None, "bfloat16"),
        ("cuda", False, "bfloat16", "float16"),
        ("cuda", True, "float16", "float16"),
        ("cuda", True, "float32", "float32"),
    ],
)
def test_precision_on_described_hardware(kind, has_bfloat16, stored, chosen):
    assert choose_precision(kind, has_bfloat16, stored) == chosen


def test_the_default_model_fits_the_card():
    assert [default_model(gigabytes * 2**30) for gigabytes in (0, 8, 24)] == [
        SMALLEST,
        "Qwen/Qwen3.5-0.8B",
        "Qwen/Qwen3-4B-Instruct-2507",
    ]


def test_a_gpu_that_torch_cannot_use_is_an_error_not_a_slow_run(monkeypatch):
    monkeypatch.setenv("TUNEPROOF_DEVICE", "cuda")
    with pytest.raises(ProblemError, match="can't use it"):
        device()


def test_a_hub_that_is_out_of_reach_gets_its_cause(manager, tmp_path):
    with mock_server(None) as url:
        pass
    assert verify_from(manager, url, tmp_path).state.problems[0].key == "model_unavailable.network"


def test_a_family_that_overflows_float16_gets_float32_on_a_card_without_bfloat16():
    assert choose_precision("cuda", False, "bfloat16", float16_is_safe=False) == "float32"


def test_no_kernel_is_fetched_from_the_hub(base):
    assert not load_model(Source(base="b", weights=base), "float32").use_kernels


def test_nor_does_bitsandbytes_fetch_one_in_a_worker():
    sources = Path(find_spec("bitsandbytes").origin).parent.rglob("*.py")
    kernels = [name for file in sources for name in re.findall(r'get_kernel\(\s*"([^"]+)"', file.read_text())]
    # It asks only on some machines, so this asks in its place.
    script = (
        "import contextlib, sys, kernels\n"
        "for name in sys.argv[1:]:\n"
        "    with contextlib.suppress(Exception): kernels.get_kernel(name, version=1, backend='cpu')"
    )

    def requests(variables):
        seen = []

        def not_found(method, path, body):
            seen.append(path)
            return 404, {}, b"{}"

        with mock_server(not_found) as hub:
            environment = os.environ | variables | {"HF_ENDPOINT": hub}
            subprocess.run([sys.executable, "-c", script, *kernels], env=environment, check=True)
        return seen

    assert requests({}) and not requests(WORKER_ENVIRONMENT)
