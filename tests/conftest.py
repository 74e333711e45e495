import os
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import pytest
from hypothesis import settings

from tests import support, tiny, warm
from tests.environment import CARDS
from webui.core.problems import ProblemError
from webui.jobs.manager import Manager
from webui.kinds.merge.spec import MergeSpec
from webui.models.catalog import SMALLEST
from webui.models.remote import hub
from webui.system.devices import list_devices

support.use_test_engines()
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=150, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """Starts the longest files first, so that no worker is left alone with one at the end."""
    longest = ("browser", "test_gpu_kit.py", "serve", "end_to_end", "cli", "families", "training", "kinds", "verify")
    place = {name: index for index, name in enumerate(longest)}
    root = Path(__file__).parent
    items.sort(key=lambda item: place.get(item.path.relative_to(root).parts[0], len(longest)))


@pytest.fixture(scope="session", autouse=True)
def warm_start():
    """Jobs and commands start from the warm server while this switch is on."""
    switch = SimpleNamespace(is_on=True)
    usual_variables = warm.import_time_variables(os.environ)
    start_for_real = Manager._start_supervisor
    run_for_real = support.run_command

    def suits(environment):
        return switch.is_on and warm.import_time_variables(environment) == usual_variables

    def start_supervisor(manager, job, lock):
        start = warm.start_supervisor if suits(os.environ) else start_for_real
        start(manager, job, lock)

    def run_command(arguments, environment, **options):
        run = warm.run_command if suits(environment) and options.keys() <= {"cwd"} else run_for_real
        return run(arguments, environment, **options)

    with (
        patch.object(Manager, "_start_supervisor", start_supervisor),
        patch.object(support, "run_command", run_command),
    ):
        yield switch


@pytest.fixture(autouse=True)
def environment_is_put_back(warm_start):
    """One variable that a test leaves behind, such as HF_HOME, would make every later job start cold."""
    with patch.dict(os.environ):
        yield


@pytest.fixture(autouse=True)
def real_processes_where_marked(request, warm_start, monkeypatch):
    if request.node.get_closest_marker("real_processes"):
        monkeypatch.setattr(warm_start, "is_on", False)


@pytest.fixture(scope="module")
def cards():
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("CUDA_VISIBLE_DEVICES") if CARDS == "all" else patch.setenv("CUDA_VISIBLE_DEVICES", CARDS)
        found = [each for each in list_devices() if each.id.startswith("cuda")]
        if not found:
            pytest.skip("no NVIDIA GPU")
        yield found


@pytest.fixture
def manager(tmp_path):
    with support.managed(tmp_path / "workspace") as made:
        yield made


@pytest.fixture(scope="session")
def base(tmp_path_factory):
    return tiny.make_model(tmp_path_factory.mktemp("models") / "tiny-base", rope_theta=100.0)


@pytest.fixture(scope="session")
def trained(tmp_path_factory, base):
    """A workspace, not to be changed, with the adapter `tuned` and the model `merged`."""
    with support.managed(tmp_path_factory.mktemp("trained")) as made:
        for spec in (
            support.tiny_training(base, "tuned", system=support.SYSTEM),
            MergeSpec(adapter="tuned", name="merged", dtype="float32"),
        ):
            job = support.run(made, spec)
            assert job.state.verdict == "pass", job.log_tail()
        yield made


@pytest.fixture(scope="session")
def real_model():
    try:
        hub.fetch(SMALLEST)
    except ProblemError as failure:
        support.unavailable(str(failure))
    return SMALLEST
