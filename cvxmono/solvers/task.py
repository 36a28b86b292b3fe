"""What a method is given, and what it must say of itself."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np

from ..program.losses.base import Pieces
from .adversaries import Adversary, bind
from .log import Log
from .reduce.starts import Start
from .scaling import Candidate, Scaled

PROBED_ROWS = 50  # enough to meet each piece of a loss


@dataclass(frozen=True, eq=False)
class Task:
    """A program to be solved within a relative `tol`.

    Attributes:
        budget: The seconds that the next method would take. One that finds it has more than that ahead gives way.
    """

    program: Scaled
    adversary: Adversary
    tol: float
    start: Start | None
    log: Log
    budget: float = np.inf

    @cached_property
    def kinked(self) -> bool:
        """Whether the loss has kinks, judged on a few rows."""
        program, y = self.program, self.program.y[:PROBED_ROWS]
        return len(program.shape) == 1 and has_kinks(program.loss.pieces(np.linspace(-3, 3, len(y)), y))

    def on(self, program: Scaled, start: Start | None) -> "Task":
        """The same for a program that has fewer columns."""
        adversary = bind(program.ball, program.shares, self.tol / 10) if program.ball.moves_rows else self.adversary
        return replace(self, program=program, adversary=adversary, start=start)

    def inner(self, program: Scaled, tol: float, start: Start | None = None) -> "Task":
        """A program with other rows, which a method has solved on its way."""
        return Task(program, bind(program.ball, program.shares), tol, start, self.log.inner())


Solve = Callable[[Task], Iterator[Candidate]]


class Method(Protocol):
    """A way to solve a task. The judge checks its answers, so a wrong claim here only costs time.

    Attributes:
        handicap: Seconds that count against it for stopping just inside the tolerance, where others end far inside.
    """

    handicap: float

    def accepts(self, task: Task) -> bool:
        """Whether it can take the program's parts, and its shape."""

    def cost(self, task: Task) -> float:
        """Its seconds on one core, to within a factor of two."""

    def candidates(self, task: Task) -> Iterator[Candidate]:
        """Answers that are likely to be within `tol`. It enters itself in the log, with why it gave up."""


def has_kinks(pieces: Pieces) -> bool:
    """Whether more than one piece counts. Pieces that only bound a curved first one, as Huber's do, are no kinks."""
    first, others = pieces.values[0], pieces.values[1:]
    return pieces.curvatures is None or bool((others > first + 1e-12 * np.abs(first)).any())
