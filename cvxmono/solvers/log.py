"""What a solve has done so far."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from ..errors import SolverError
from .scaling import Candidate


@dataclass
class Log:
    """The steps of one backend, and the methods of all.

    Attributes:
        limit: The most steps that a backend may take. A method that reaches it offers its last point, and stops.
        projects: Whether the present method's answers are worth a projection that takes a whole Gram matrix.
        methods: Each method that was tried, and why it was left.
    """

    limit: int | None = None
    show: Callable[[], object] = lambda: None
    steps: int = 0
    projects: bool = True
    methods: list[tuple[str, str]] = field(default_factory=list)

    @property
    def spent(self) -> bool:
        return self.steps >= (self.limit or np.inf)

    def tick(self) -> None:
        self.steps += 1
        self.show()

    def inner(self, most: int | None = None) -> "Log":
        """A log for a smaller program that a method solves on the way. Its steps count here, and its methods do not."""
        if not self.limit:
            return Log(most, self.tick)
        left = max(self.limit - self.steps, 1)
        return Log(min(left, most or left), self.tick)

    def trying(self, name: str, method: Iterator[Candidate]) -> Iterator[Candidate]:
        """Pass on a method's answers. It gives up by raising, and one that is never left was certified."""
        if self.spent:
            return
        place, reason = len(self.methods), "no answer was certified"
        self.methods.append((name, "certified"))
        try:
            yield from method
        except (SolverError, np.linalg.LinAlgError) as error:
            reason = str(error)
        self.projects = True
        self.methods[place] = name, "it reached max_iter" if self.spent else reason
