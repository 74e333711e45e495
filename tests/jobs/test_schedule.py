from types import SimpleNamespace

import pynvml
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import tiny_training
from webui.admission.need import Need
from webui.core.problems import ProblemError
from webui.jobs.admit import admit
from webui.jobs.schedule import Claim, Placement, decide
from webui.system import devices
from webui.system.devices import Device, device_environment, list_devices

GB = 2**30
CPU = Device("cpu", "CPU", 64 * GB)
ONE = [Device("cuda:0", "24 GB card", 24 * GB), CPU]
TWO = [Device("cuda:0", "24 GB card", 24 * GB, used_bytes=2 * GB), Device("cuda:1", "24 GB card", 24 * GB), CPU]


def need(role, gigabytes=8, device=None):
    return Need(role=role, gpu_bytes=gigabytes * GB, cpu_bytes=2 * gigabytes * GB, device=device)


def holding(role, gigabytes, device="cuda:0"):
    return Claim(role, need(role, gigabytes), {device: gigabytes * GB})


def test_training_takes_the_whole_of_the_freest_card():
    assert decide(need("training"), [], [], TWO) == Placement("run", {"cuda:1": 24 * GB})
    assert decide(need("training", device="cuda:0"), [], [], TWO).held == {"cuda:0": 24 * GB}
    assert list(decide(need("training", device="cpu"), [], [], TWO).held) == ["cpu"]


def test_a_second_training_takes_the_other_card_or_waits():
    running = [holding("training", 24)]
    assert list(decide(need("training"), running, [], TWO).held) == ["cuda:1"]
    assert decide(need("training"), running, [], ONE) == Placement("wait", jobs=("training",))


def test_servers_share_a_card_while_they_fit():
    assert decide(need("deployment", 10), [holding("deployment", 14)], [], ONE).outcome == "run"
    assert decide(need("deployment", 11), [holding("deployment", 14)], [], ONE).outcome == "blocked"


def test_only_a_small_models_check_goes_to_the_cpu_while_the_card_is_busy():
    busy = [holding("training", 24)]
    assert list(decide(need("check", 2), busy, [], ONE).held) == ["cpu"]
    assert decide(need("check", 16), busy, [], ONE) == Placement("wait", jobs=("training",))
    assert decide(need("check", 2), busy, [], [ONE[0], Device("cpu", "CPU", 3 * GB)]).outcome == "wait"


@pytest.mark.parametrize(("least", "wanted", "held"), [(4, 6, 6), (4, 30, 12), (16, 30, 24), (16, 20, 20)])
def test_a_cache_takes_spare_memory_but_leaves_room_for_the_next_version(least, wanted, held):
    server = need("deployment", least).model_copy(update={"wanted_gpu_bytes": wanted * GB})
    assert decide(server, [], [], ONE).held == {"cuda:0": held * GB}


def test_a_model_loaded_for_chat_gives_way():
    for role in ("training", "chat", "check"):
        assert decide(need(role, 16), [holding("chat", 16)], [], ONE) == Placement("evict", jobs=("chat",))
    assert decide(need("chat", 8), [holding("chat", 16)], [], ONE).outcome == "run"


def test_a_job_blocked_by_a_deployment_names_it_and_lets_others_pass():
    running = [holding("deployment", 8)]
    assert decide(need("training"), running, [], ONE) == Placement("blocked", jobs=("deployment",))
    assert decide(need("chat"), running, [Claim("first", need("training"))], ONE).outcome == "run"


def test_a_small_job_does_not_starve_an_earlier_training():
    found = decide(need("deployment", 2), [holding("check", 8)], [Claim("first", need("training"))], ONE)
    assert found.outcome == "wait" and "first" in found.jobs


def test_a_model_larger_than_any_card_gets_them_all():
    assert list(decide(need("deployment", 40), [], [], TWO).held) == ["cuda:0", "cuda:1"]


def test_on_a_cpu_trainings_take_turns_but_servers_stay():
    assert decide(need("training"), [holding("training", 1, "cpu")], [], [CPU]).outcome == "wait"
    assert decide(need("training"), [holding("deployment", 1, "cpu")], [], [CPU]).outcome == "run"


@given(
    st.lists(st.builds(need, st.sampled_from(["training", "check", "deployment", "chat"]), st.integers(1, 60))),
    st.sampled_from([ONE, TWO, [CPU]]),
)
def test_no_device_is_overbooked_and_every_wait_names_a_job(needs, machine):
    running, queued = [], []
    for number, each in enumerate(needs):
        found = decide(each, running, queued, machine)
        assert found.held if found.outcome == "run" else found.jobs
        (running if found.held else queued).append(Claim(str(number), each, found.held))
    for device in machine:
        assert sum(claim.held.get(device.id, 0) for claim in running) <= device.total_bytes


def refuse(status):
    raise pynvml.NVMLError(status)


@pytest.fixture
def three_cards(monkeypatch):
    described = {
        "nvmlInit": lambda: None,
        "nvmlShutdown": lambda: None,
        "nvmlDeviceGetCount": lambda: 3,
        "nvmlDeviceGetHandleByIndex": lambda index: index,
        "nvmlDeviceGetUUID": lambda card: f"GPU-{card}abc",
        "nvmlDeviceGetCudaComputeCapability": lambda card: (8, 6),
        "nvmlDeviceGetMigMode": lambda card: refuse(pynvml.NVML_ERROR_NOT_SUPPORTED),
        "nvmlDeviceGetName": lambda card: "card",
        "nvmlDeviceGetMemoryInfo": lambda card: SimpleNamespace(total=24 * GB, used=card * GB),
        "nvmlDeviceGetUtilizationRates": lambda card: SimpleNamespace(gpu=5),
    }
    for name, function in described.items():
        monkeypatch.setattr(pynvml, name, function)


@pytest.mark.parametrize(("visible", "cards"), [(None, [0, 1, 2]), ("2,0", [0, 2]), ("GPU-1a", [1]), ("", [])])
def test_only_the_cards_that_the_user_left_visible_are_used(three_cards, monkeypatch, visible, cards):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES") if visible is None else monkeypatch.setenv(
        "CUDA_VISIBLE_DEVICES", visible
    )
    found = [each for each in list_devices() if each.id.startswith("cuda")]
    assert found == [Device(f"cuda:{card}", "card", 24 * GB, card * GB, 5) for card in cards]


def test_apple_silicon_is_found_without_nvidia(monkeypatch):
    monkeypatch.setattr(devices, "platform", SimpleNamespace(system=lambda: "Darwin", machine=lambda: "arm64"))
    assert [each.id for each in list_devices()] == ["mps", "cpu"]


def test_a_worker_sees_only_its_own_card():
    assert device_environment({"cuda:1": 1}) == {
        "TUNEPROOF_DEVICE_BYTES": "1",
        "TUNEPROOF_DEVICE": "cuda",
        "CUDA_VISIBLE_DEVICES": "1",
        "CUDA_DEVICE_ORDER": "PCI_BUS_ID",
    }
    assert device_environment({"cpu": 1})["CUDA_VISIBLE_DEVICES"] == ""


@pytest.fixture
def sliced_card(three_cards, monkeypatch):
    """The second card is in MIG mode with two slices. As in a container, NVML tells nothing of its whole memory."""
    sizes = {0: 24 * GB, 2: 24 * GB, "small": 10 * GB, "large": 20 * GB}
    slices = {0: "small", 3: "large"}

    def memory(handle):
        return SimpleNamespace(total=sizes.get(handle) or refuse(pynvml.NVML_ERROR_NO_PERMISSION), used=0)

    described = {
        "nvmlDeviceGetMigMode": lambda card: [int(card == 1), 0],
        "nvmlDeviceGetMaxMigDeviceCount": lambda card: 7,
        "nvmlDeviceGetMigDeviceHandleByIndex": lambda card, at: slices.get(at) or refuse(pynvml.NVML_ERROR_NOT_FOUND),
        "nvmlDeviceGetUUID": lambda handle: f"MIG-{handle}" if isinstance(handle, str) else f"GPU-{handle}abc",
        "nvmlDeviceGetMemoryInfo": memory,
        "nvmlDeviceGetUtilizationRates": lambda handle: refuse(pynvml.NVML_ERROR_NOT_SUPPORTED),
    }
    for name, function in described.items():
        monkeypatch.setattr(pynvml, name, function)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")


@pytest.mark.parametrize(
    ("visible", "gigabytes"),
    [
        (None, {"cuda:0": 24, "cuda:1.0": 10, "cuda:1.3": 20, "cuda:2": 24}),
        ("MIG-large", {"cuda:1.3": 20}),
        ("1", {"cuda:1.0": 10, "cuda:1.3": 20}),
    ],
)
def test_a_mig_slice_is_a_device_with_its_own_memory(sliced_card, monkeypatch, visible, gigabytes):
    if visible:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert {gpu.id: gpu.total_bytes // GB for gpu in list_devices()[:-1]} == gigabytes


@pytest.mark.parametrize(("held", "name"), [("cuda:1.3", "MIG-large"), ("cuda:2", "GPU-2abc")])
def test_beside_mig_slices_a_worker_is_given_its_device_by_uuid(sliced_card, monkeypatch, held, name):
    for variable, value in device_environment({held: GB}).items():
        monkeypatch.setenv(variable, value)
    assert device_environment({held: GB})["CUDA_VISIBLE_DEVICES"] == name
    assert [card.id for card in devices.held_cards()] == [held]


def test_a_job_is_never_spread_over_mig_slices(sliced_card, monkeypatch, manager, base):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    for too_large in (need("deployment", 25), need("training", 25, "cuda:1.0,cuda:1.3")):
        assert decide(too_large, [], [], list_devices()).held == {"cuda:1.3": 20 * GB}
    for options in ({"devices": "cuda:1.0,cuda:1.3"}, {"devices": None, "processes": 2}):
        with pytest.raises(ProblemError, match="is a MIG slice"):
            admit(tiny_training(base, "a", **options), manager.workspace, [])
