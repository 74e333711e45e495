"""The training, as the queue sees it."""

from webui.kinds.kind import Kind
from webui.kinds.train.admission import admit
from webui.kinds.train.cluster.staging import clean_up
from webui.kinds.train.need import need
from webui.serve.registry import engine_for_format
from webui.training.config import TrainSpec
from webui.training.result import TrainResult


def _checking_engine(spec: TrainSpec) -> str | None:
    is_checked_elsewhere = spec.slurm_partition or spec.node_rank
    return None if is_checked_elsewhere else engine_for_format("safetensors").name


KIND = Kind(
    spec=TrainSpec,
    worker="webui.kinds.train.worker:train",
    result=TrainResult,
    admit=admit,
    need=need,
    checking_engine=_checking_engine,
    clean_up=clean_up,
    makes_model=True,
    tunes_model=True,
    runs_independently=True,  # a sweep goes on after a learning rate that diverged
)
