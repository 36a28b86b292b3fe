"""The dual solution of Proposition 1 that a decision of Algorithm 2 carries, and its JSON file."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from ..data.tables.arrays import Floats
from ..display import Displayed, Table
from ..errors import CertificateError
from ..storage import files

VERSION = 1
_SHOWN = 5


class Duals(Displayed):
    """A subclass has `radius`, `weights` (the worst-case distribution) and `multipliers` (`mu+ - mu-`)."""

    __slots__ = ()
    _kind: ClassVar[str]

    @property
    def multiplier(self: Any) -> float:
        """lambda: how fast the worst case grows with the radius."""
        return float(np.abs(self.multipliers).sum())

    @property
    def mixture(self: Any) -> Floats:
        """pi, of shape (hypotheses, 2): column 0 is sign +1 and column 1 is sign -1. Uniform when lambda is 0."""
        masses = np.maximum(np.column_stack([self.multipliers, -self.multipliers]), 0)
        return masses / masses.sum() if masses.any() else np.full(masses.shape, 1 / masses.size)

    def to_json(self) -> str:
        """The certificate as versioned JSON. It holds a number per point and per hypothesis, but not the table."""
        return files.dumps(self._kind, VERSION, self._written())

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """Read what `to_json` wrote. Only `verify` shows that its claims are true.

        Raises:
            CertificateError: If the text is truncated, altered, or of an unknown version.
        """
        content = files.loads(cls._kind, [VERSION], text)[1]
        try:
            return cls._read(content)
        except (TypeError, ValueError, KeyError, AttributeError, OverflowError) as error:
            raise CertificateError(f"The {cls._kind} is malformed: {error!r}") from error

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write `to_json` to a file, which keeps its mode or is private, and is replaced only once complete."""
        files.save(path, (self.to_json() + "\n").encode())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a file that `save` wrote."""
        return cls.from_json(Path(path).read_bytes())

    def _written(self) -> dict[str, Any]:
        raise NotImplementedError

    @classmethod
    def _read(cls, content: Any) -> Self:
        raise NotImplementedError

    def _dual_tables(self: Any, facts: list[tuple[str, Any]], names: Sequence[Any] | None = None) -> list[Table]:
        signed = self.multipliers
        binding = [h for h in np.argsort(-np.abs(signed), kind="stable")[:_SHOWN] if signed[h]]
        lines = [(names[h] if names else h, "+1" if signed[h] > 0 else "-1", self.mixture[h].max()) for h in binding]
        summary = Table([("radius", self.radius), *facts, ("lambda", self.multiplier)], title="Proposition 1")
        return [summary] + [Table(lines, ("hypothesis", "sign", "share"), "Largest shares of pi")] * bool(lines)


def finite(value: Any, dimensions: int = 0) -> Any:
    """Read a number or a vector from a file."""
    numbers = np.array(value, dtype=float)
    if numbers.ndim != dimensions or not (numbers.size and np.isfinite(numbers).all()):
        raise ValueError(f"{value!r} is not {'a vector of finite numbers' if dimensions else 'a finite number'}")
    return numbers if dimensions else float(numbers)
