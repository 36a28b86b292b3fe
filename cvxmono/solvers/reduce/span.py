"""Solve a wide program, by any method, through a column for each row.

If the coefficients are charged only through a Euclidean norm, the optimum is a combination of the rows of X and of the
constraints: any other part would add to the norm and change nothing else. Let B hold those rows, in the units of the
norm, and let `T'T` be the inverse of `B B'`. Then the columns of `B'T'` are an orthonormal basis of the combinations.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ...data.matrices.matrix import Design
from ...data.matrices.table import Table, as_dense, take_columns
from ...data.tables.arrays import Floats, Indices, Matrix, scale_rows
from ...program.balls.wasserstein import Transport
from ...program.constraints import Linear
from ...program.penalty import Penalty
from .. import costs
from ..linear.direct import inverse_factor
from ..multipliers.method import cost_on
from ..scaling import Candidate, Scaled
from ..task import Solve, Task

NARROWER = 3  # times fewer columns, from which this can pay
LARGEST = 2000  # rows, whose few square matrices take 100 MB
JITTERS = 1e-13, 1e-10, 1e-7  # of the diagonal of `B B'`, which is singular where rows repeat


@dataclass(frozen=True)
class SpanMethod:
    """`solve` takes the narrow program."""

    solve: Solve
    handicap = 0.01

    def accepts(self, task: Task) -> bool:
        program = task.program
        penalty = task.program.penalty
        ball = task.program.ball
        if task.start or penalty.shrinkage or penalty.boxed or not program.design.table.is_local:
            return False
        if _width(program) > min(program.width / NARROWER, LARGEST):
            return False
        if not isinstance(ball, Transport):
            return bool(penalty.held.any())
        ratios = penalty.scale / ball.scale
        return ball.norm == 2 and bool(np.ptp(ratios) <= 1e-12 * ratios.max())

    def cost(self, task: Task) -> float:
        """The basis, and the method of multipliers on a square table."""
        table, width = task.program.design.table, _width(task.program)
        square = Table(np.broadcast_to(0.0, (table.shape[0], width)))
        return costs.kernel(table, width) + 6 * costs.cholesky(width) + cost_on(square, task)

    def candidates(self, task: Task) -> Iterator[Candidate]:
        return task.log.trying("span of the rows", self._answers(task))

    def _answers(self, task: Task) -> Iterator[Candidate]:
        span = Span(task.program)
        yield from map(span.widened, self.solve(task.on(span.narrow, None)))


class Faces(NamedTuple):
    """The distinct parts of the constraints: part `copies[i]` is what constraint `rows[i]` asks of `classes[i]`."""

    parts: Floats
    rows: Indices
    classes: Indices
    copies: Indices


class Span:
    """A program and its `narrow` twin, whose columns are the basis, the unpenalised columns and the intercept's.

    Attributes:
        units: The change of each entry of theta for a unit of the norm, and 0 where there is no penalty.
        factor: T.
        stretch: What the narrow coefficients are multiplied by, so that their columns have a size of about 1.
        lengths: What each narrow constraint was divided by.
    """

    def __init__(self, program: Scaled) -> None:
        self.program = program
        self.faces = _faces(program)
        count = len(program.y)
        scale, self.units = _by_column(program.penalty.scale), np.zeros(program.shape[0])
        np.divide(1, scale, out=self.units[: program.width], where=scale > 0)
        self.loose = np.flatnonzero(self.units == 0)

        stack = self._stack()
        size = len(stack)
        width = size + np.count_nonzero(self.loose < program.width)
        kernel = stack[:, :size].copy()
        self.factor = inverse_factor(kernel, kernel.diagonal() + 1e-100, JITTERS)
        stack[:, :size] = stack[:, :size] @ self.factor.T

        penalty = self._penalty(stack[count:, :width], size)
        squares = np.einsum("ij,ij->j", stack[:count, :width], stack[:count, :width]) / count + penalty.firmness(1.0)
        self.stretch = np.sqrt(np.where(squares > 0, squares, 1))
        stack[:, :width] /= self.stretch
        penalty, self.lengths = penalty.rescaled(self.stretch.reshape(-1, *[1] * (len(program.shape) - 1)), 1.0)
        ball = program.ball
        if isinstance(ball, Transport):
            ball = replace(ball, scale=ball.scale[0] / scale[0] / self.stretch)
        design = Design(Table(stack[:count]))
        self.narrow = replace(program, design=design, penalty=penalty, ball=ball, blur=np.ones(width))

    def widened(self, found: Candidate) -> Candidate:
        """An answer to the narrow program, as one to the whole."""
        narrow, size = found.theta.copy(), len(self.factor)
        narrow[: len(self.stretch)] = scale_rows(narrow[: len(self.stretch)], 1 / self.stretch)
        theta = scale_rows(self._combined(narrow[:size]), self.units**2)
        theta[self.loose] = narrow[size:]
        return found._replace(
            theta=theta,
            multipliers=None if found.multipliers is None else found.multipliers / self.lengths,
            shift=None if found.shift is None else self._combined(found.shift * self.stretch)[: self.program.width],
            is_clean=False,
        )

    def _combined(self, coordinates: Floats) -> Floats:
        """The combination of the rows and the faces, as the program has them, that has these coordinates."""
        amounts, count = self.factor.T @ coordinates, len(self.program.y)
        return self.program.design.gradient(amounts[:count]) + self.faces.parts.T @ amounts[count:]

    def _stack(self) -> Floats:
        """`B B'`, beside the entries of the rows and the faces in the columns with no penalty."""
        design = self.program.design
        rows, faces = design.of_block(design.table.whole()), self.faces.parts
        loose = np.vstack([as_dense(take_columns(rows, self.loose)), faces[:, self.loose]])
        rows, faces = _in_units(rows, self.units, is_own=rows is not design.table.whole()), faces * self.units
        cross = rows @ faces.T
        return np.hstack([np.block([[as_dense(rows @ rows.T), cross], [cross.T, faces @ faces.T]]), loose])

    def _penalty(self, faces: Floats, size: int) -> Penalty:
        """The penalty on the narrow coefficients, of which the first `size` are in the basis."""
        whole = self.program.penalty
        scale = np.zeros((faces.shape[1], *whole.shape[1:]))
        scale[:size] = 1
        linear = whole.constraints and _restated(whole.constraints, self.faces._replace(parts=faces), scale[0].size)
        lower, upper = np.full(scale.shape, -np.inf), np.full(scale.shape, np.inf)
        return replace(whole, scale=scale, lower=lower, upper=upper, constraints=linear, column_groups=None)


def _width(program: Scaled) -> int:
    """About that of the narrow program. A constraint usually holds for each class alike."""
    linear, classes = program.penalty.constraints, program.classes
    faces = len(linear.lower) // classes if linear else 0
    return len(program.y) + faces + int(np.count_nonzero(_by_column(program.penalty.scale) == 0))


def _faces(program: Scaled) -> Faces:
    linear, classes = program.penalty.constraints, program.classes
    if linear is None:
        return Faces(np.empty((0, program.shape[0])), *np.empty((3, 0), np.intp))
    cells = linear.matrix.tocoo()
    places = cells.row * classes + cells.col % classes, cells.col // classes
    parts = sparse.csr_array((cells.data, places), (len(linear.lower) * classes, program.shape[0]))
    used = np.flatnonzero(np.diff(parts.indptr))
    marks = (parts @ np.random.default_rng(0).random(parts.shape[1]))[used]
    _, firsts, copies = np.unique(marks, return_index=True, return_inverse=True)
    return Faces(parts[used[firsts]].toarray(), used // classes, used % classes, copies)


def _restated(linear: Linear, faces: Faces, classes: int) -> Linear:
    """The constraints that have these faces."""
    width = faces.parts.shape[1]
    places = faces.rows.repeat(width), np.add.outer(faces.classes, classes * np.arange(width)).ravel()
    matrix = sparse.csr_array((faces.parts[faces.copies].ravel(), places), (len(linear.lower), width * classes))
    return replace(linear, matrix=matrix)


def _in_units(rows: Matrix, units: Floats, is_own: bool) -> Matrix:
    """Each column times its unit. Rows that are our own copy are overwritten."""
    if sparse.issparse(rows):
        return rows @ sparse.diags_array(units)
    return np.multiply(rows, units, out=rows if is_own else None)


def _by_column(values: Floats) -> Floats:
    """One of the values that all classes of a column share."""
    return values.reshape(len(values), -1)[:, 0]
