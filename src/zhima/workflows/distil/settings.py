"""The settings of `zhima compress`."""

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from zhima.readers.reading import Reading
from zhima.tasks.results import shown
from zhima.trainer.settings import RunSettings, Scores


class CompressSettings(RunSettings, Reading):
    """The settings of a distillation run, in which `model` is the teacher."""

    activity = "Distilling"
    command = "compress TEACHER"

    student: str | None = None
    layers: PositiveInt | None = None
    max_drop: NonNegativeFloat = 1.0  # in points
    copies: NonNegativeInt | None = None  # noisy copies of each row, for the teacher to label too
    temperature: PositiveFloat = 2.0
    state_weight: NonNegativeFloat = 1.0
    held_out: float | None = Field(default=None, gt=0, le=0.5)
    batch_size: PositiveInt = 64

    @property
    def static(self) -> bool:
        return self.student == "static"

    def merit(self, scores: Scores) -> float:
        return float(scores["score"])

    def describe(self, scores: Scores) -> str:
        return shown(scores["metric"], scores["score"])
