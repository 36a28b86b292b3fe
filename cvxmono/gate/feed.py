"""Where the driver gets losses: the rows of one call, and the tape of those scored since the last look."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..data.tables.arrays import Floats
from ..storage import Stored
from .referee.alarm import Alarm
from .referee.piece import Stretch
from .rules.driver import Learner, Proposal
from .rules.losses import Losses
from .scoring.risks import Risk
from .scoring.scorer import Model
from .units import OPENS, Roles, Scale, joined, unit_losses


class Feed(Learner[Model]):
    """The rows of one call, and any trainer behind them.

    Attributes:
        memory: How many gains a duel may keep one by one, if that is limited.
        urgent: Whether its challengers follow drift or a request, so that none is too soon.
        risk: The risk in force, which the guard keeps current. So it does `scale`, for the weights.
        live: At a checkpoint, the served model and then those in a duel.
        trains: Whether it has checkpoints, at which the risk may move. If not, that may happen at any look.
    """

    memory: int | None = None
    urgent: bool = False
    risk: Risk
    scale = Scale()
    trains = False
    live: Sequence[Proposal[Model]] = ()

    def stretch(self, start: int, stop: int) -> Stretch:
        """The rows from `start` up to `stop`."""
        raise NotImplementedError

    def boundary(self, rows: int) -> int:
        """The first row count from this one on that does not cut a unit."""
        raise NotImplementedError

    def hastened(self, rows: int, alarm: Alarm | None, served: Proposal[Model]) -> int | None:
        """Hear of an alarm, or else of a promotion, and name any row count by which to train again."""
        return None

    def propose(self, rows: int, ball: Any) -> Sequence[Proposal[Model]]:
        return ()

    def losses(self, model: Model, start: int, stop: int) -> Losses:
        values = self.stretch(start, stop).losses(model, self.risk, self.scale)
        return Losses(values, divergence=getattr(model.estimator, "divergence_", None))


@dataclass(frozen=True, eq=False)
class Scored(Stored, record="scored"):
    """One stretch on the tape: each live model's outputs by its serial number, or None if it could not give them."""

    rows: int
    outputs: Mapping[int, Floats | None]
    weights: Floats | None
    roles: Roles | None


class Replay(Learner[Model]):
    """The driver's learner: the tape where it holds what is asked for, and otherwise the feed."""

    def __init__(self, guard: Any, feed: Feed) -> None:
        self.guard, self.feed, lengths = guard, feed, [each.rows for each in guard.tape]
        self.serials = {each.model: serial for serial, each in guard.driver.models.items()}
        self.weights = joined([each.weights for each in guard.tape], lengths, 1.0)
        self.roles = joined([each.roles for each in guard.tape], lengths, np.int8(OPENS))

    def propose(self, rows: int, ball: Any) -> Sequence[Proposal[Model]]:
        return self.feed.propose(rows, ball)

    def next_checkpoint(self, rows: int) -> int | None:
        return self.feed.next_checkpoint(rows)

    def losses(self, model: Model, start: int, stop: int) -> Losses:
        guard = self.guard
        if start != guard.judged or model not in self.serials or self.feed.risk is not guard.risk:
            return self.feed.losses(model, start, stop)
        parts: list[Any] = [each.outputs[self.serials[model]] for each in guard.tape]
        if any(part is None for part in parts):  # it then loses all that it can, which only lowers its evidence
            return Losses(np.ones_like(self.losses(guard.driver.served.model, start, stop).values))
        outputs = parts[0] if len(parts) == 1 else np.concatenate(parts)
        return Losses(unit_losses(guard.risk, outputs, self.weights, self.roles))
