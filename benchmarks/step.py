"""One training step as a job would run it, in this process, and where its time goes."""

import time
import warnings
from collections import Counter
from typing import Any

import torch

from webui.data.tokenize.chat_format import Example
from webui.forward import proving
from webui.forward.micro_batching import MicroBatching
from webui.forward.passes import Passes
from webui.training import settings
from webui.training.batching import Batcher
from webui.training.config import TrainSpec
from webui.training.memory import measurement
from webui.training.model import fast_paths
from webui.training.model.lora import add_adapter
from webui.training.objective import TrainingSetup
from webui.training.objectives.sft import SftLoss
from webui.training.optimizer import Optimizer
from webui.training.plan import Plan

_NO_LEARNING = 1e-20  # a path that is turned on later is held to the losses from before the first step
_WARM_STEPS = 4
_TIMED_STEPS = 5
# Each kind of operation, with words that torch's profiler has in its names. The first that fits counts.
_KINDS = {
    "attention": ("attention", "attn", "bmm", "softmax"),
    "matmuls": ("::mm", "::addmm", "mkldnn_linear"),
}


class Step:
    def __init__(self, base: Any, batch: list[Example], rank: int, max_tokens: int, in_bfloat16: bool = False) -> None:
        """Adds an adapter to the base. `in_bfloat16` is for the matmuls on a CPU."""
        precision = str(base.dtype).removeprefix("torch.")
        spec = TrainSpec(model="m", data="d", name="a", lora_rank=rank, precision=precision, batch_size=len(batch))
        spec = settings.resolve(
            spec, settings.TrainingFacts(len(batch), base.config.get_text_config().hidden_size, precision)
        )
        self._plan = Plan.of(spec.changed(learning_rate=_NO_LEARNING, quantize="none", sharding="none", processes=1))
        self.passes = Passes(add_adapter(base, spec))
        with self.passes.mixed_precision(precision):
            obstacle = proving.use_tree_if_exact(self.passes, batch, longest=max(len(example.ids) for example in batch))
            assert obstacle is None, obstacle
            fast_paths.fuse(self.passes)
            self._room = measurement.measure(self.passes)
        if in_bfloat16:
            proving.use_bfloat16_if_close(self.passes)
        self.passes.micro_batching = MicroBatching(max_tokens)

        unused: Any = None
        self._loss = SftLoss(Batcher(self.passes, batch), TrainingSetup(self._plan, unused, spec, unused, unused))
        self._optimizer = Optimizer(self.passes.model, self._plan)

    def compile(self) -> float:
        """Compiles the blocks, as a long training does, and returns the seconds that this took."""
        self.passes.drop_graph()
        self.passes.graph = None
        began = time.monotonic()
        with self.passes.mixed_precision(self._plan.precision):
            proving.compile_if_exact(self.passes)
        return time.monotonic() - began

    def use_graph_where_faster(self) -> None:
        """The profiler can't tell a graph's operations apart, so this comes after `time_shares`."""
        with self.passes.mixed_precision(self._plan.precision):
            fast_paths.use_graph_where_faster(self.passes, self._plan, self._room)
        for _ in range(_WARM_STEPS):  # among which it is captured
            self.run()

    def run(self) -> torch.Tensor:
        """Returns the norm of its gradient, which is known once the device has done the step."""
        model = self.passes.model
        if not model.training:
            model.train()
        with self.passes.mixed_precision(self._plan.precision):
            for micro_batch_loss in self._loss.step_losses(model, range(self._plan.batch_size)):
                self._optimizer.backward(micro_batch_loss())
        return self._optimizer.step()

    def seconds(self) -> float:
        began = time.monotonic()
        for _ in range(_TIMED_STEPS):
            float(self.run())
        return (time.monotonic() - began) / _TIMED_STEPS

    def time_shares(self) -> str:
        """Returns each kind of operation's share of the device's time."""
        for _ in range(2):  # only the second counts, as the first spends time getting memory from the system
            with torch.profiler.profile() as profile:
                self.run()
        on_gpu = self.passes.backend.profile.is_card
        time_by_kind = Counter[str]()
        for operation in profile.key_averages():
            if operation.device_type == torch.profiler.DeviceType.CPU:  # its kernels are listed once more by themselves
                spent = operation.self_device_time_total if on_gpu else operation.self_cpu_time_total
                time_by_kind[_kind_of(operation.key)] += spent
        total = time_by_kind.total()
        return ", ".join(f"{kind} {spent / total:.0%}" for kind, spent in time_by_kind.most_common())

    def waits(self) -> list[str]:
        """Returns the places at which a step waits for a GPU."""
        torch.cuda.set_sync_debug_mode("warn")
        try:
            with warnings.catch_warnings(record=True, action="always") as caught:
                self.run()
        finally:
            torch.cuda.set_sync_debug_mode("default")
        return [f"{warning.filename}:{warning.lineno}" for warning in caught if "synchroniz" in str(warning.message)]


def _kind_of(operation: str) -> str:
    return next((kind for kind, words in _KINDS.items() if any(word in operation for word in words)), "the rest")
