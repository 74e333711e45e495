"""The training, as the queue sees it."""

from webui.kinds.kind import Kind
from webui.kinds.train.admission import admit
from webui.kinds.train.cluster.staging import clean_up
from webui.kinds.train.need import need
from webui.training.config import TrainSpec
from webui.training.result import TrainResult
from webui.training.stopping import wait_for_checkpoint

KIND = Kind(
    spec=TrainSpec,
    worker="webui.kinds.train.worker:train",
    early_engines=lambda spec: 1,
    result=TrainResult,
    admit=admit,
    need=need,
    wind_down=wait_for_checkpoint,
    clean_up=clean_up,
    makes_model=True,
    tunes_model=True,
    runs_independently=True,  # a stored workspace may have a sweep that is a series of trainings
)
