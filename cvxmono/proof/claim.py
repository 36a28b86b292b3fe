"""What a certificate states, as plain fields. `Certificate` describes them, and adds the ways to use them."""

from dataclasses import dataclass

from ..data.tables.arrays import Floats
from ..program.objective import Objective
from .judge import Answer


@dataclass(frozen=True, eq=False, repr=False)
class Claim(Answer):
    """An answer, the program that it is for, and what the judge is said to find for it."""

    lower: float
    upper: float
    slope: float
    residual: float
    objective: Objective
    sample_weight: Floats | None
    checksum: Floats
    feature_names: tuple[str, ...] | None = None
    group_losses: Floats | None = None
    offset: Floats | None = None
    bound_multipliers: Floats | None = None
    norm_multiplier: float | None = None
