"""A measured value with its uncertainty. `statistics` computes them."""

from pydantic import BaseModel


class Interval(BaseModel):
    """A value with its 95% confidence interval."""

    value: float
    low: float
    high: float
