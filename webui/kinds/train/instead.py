"""What to offer when a teacher can't be distilled."""

from webui.kinds.generate.spec import GenerateSpec
from webui.kinds.train.spec import TrainSpec


def answers_instead(training: TrainSpec, teacher: str) -> GenerateSpec:
    """Returns the job in which the teacher answers the training's questions."""
    shared = training.model_dump(include=set(GenerateSpec.options()) & set(TrainSpec.options()))
    own = {"teacher": teacher, "task": "answer", "instruction": training.system, "devices": None}
    return GenerateSpec.model_validate(shared | own)
