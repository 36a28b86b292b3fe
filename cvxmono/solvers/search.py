"""Put each backend's answers before the judge until one is certified."""

import warnings
from collections.abc import Callable, Iterator
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np

from ..data.matrices.cells import HugeCells, find_huge_cells
from ..data.tables.arrays import Floats
from ..errors import CertificateError, CvxmonoWarning, InputError, NoMinimiserError, SolverError
from ..proof.certificate import Certificate
from ..proof.judge import Answer, Bracket, judge
from ..proof.solution import Solution
from . import choice, external, huge_cells
from .cvxpy_call import installed
from .diagnosis import likely_cause
from .log import Log
from .reduce.starts import Start
from .repair import repair
from .scaling import Candidate, Scaling
from .separation import refuse_if_separable

# Unlike a warning filter, it is safe on threads.
_CONSTANT_EXPECTED = ContextVar("constant_expected", default=False)
Result = TypeVar("Result")


def expecting_constants(function: Callable[..., Result], *arguments: Any, **options: Any) -> Result:
    """Call a function whose solves may leave only a constant model, with no warning of that."""
    context = copy_context()
    context.run(_CONSTANT_EXPECTED.set, True)
    return context.run(function, *arguments, **options)


@dataclass
class Search:
    """One solve.

    Attributes:
        certify: Makes the certificate for a judged answer.
        names: The names of the columns, for messages.
        best: The answer that was certified, or else the one with the smallest gap.
    """

    scaling: Scaling
    tol: float
    log: Log
    certify: Callable[[Answer, Bracket], Certificate]
    names: tuple[str, ...] | None = None
    best: tuple[Answer, Bracket] | None = None

    def run(self, solver: str, start: Start | None) -> Solution:
        """Solve with a named backend, or with each in turn for "auto"."""
        failures: dict[str, str] = {}
        self._check_parts_in_cvxpy(solver)
        for scaling, name, begin in self._tries(solver, start):
            self.scaling = scaling
            try:
                return self._settle(name, begin)
            except NoMinimiserError:
                raise
            except (SolverError, CertificateError, np.linalg.LinAlgError) as error:
                failures.setdefault(name, f"{name}: {error}")
                if name != "native":
                    self.log.methods.append((name, str(error)))

        raise self._failure(solver, list(failures.values()))

    def _check_parts_in_cvxpy(self, solver: str) -> None:
        if not (part := self.scaling.objective.in_cvxpy):
            return
        if solver == "native" or not self.scaling.rows.table.is_local:
            raise InputError(f'{part} is solved through cvxpy. That needs solver="auto", and the rows in memory.')
        if external.is_too_large(self.scaling.program):
            raise InputError(
                f"{part} is solved through cvxpy, but the program is past {external.LIMITS}. Fit a sample of the rows, "
                "or write that part as a class for the native solver."
            )

    def _failure(self, solver: str, failures: list[str]) -> SolverError:
        best = self.certify(*self.best) if self.best else None
        reached = f"The smallest gap reached was {best.gap:.3g}, at a value of {best.upper:.6g}. " if best else ""
        message = f"No answer was certified to tol={self.tol:g} ({'; '.join(failures)}). {reached}"
        return SolverError(message + self._advice(solver), best)

    def _advice(self, solver: str) -> str:
        cause = likely_cause(self.scaling, self._huge, self.names)
        if self.log.limit:
            return f"Raise max_iter from {self.log.limit}."
        return cause or ("Try a larger l2 or tol." if solver == "auto" else 'Try solver="auto", or a larger l2 or tol.')

    def offer(self, method: str, answer: Answer, candidate: Candidate) -> Solution | None:
        """Judge an answer that a native method found elsewhere, and then the other repairs of its candidate."""
        scaling = self.scaling
        try:
            refuse_if_separable(scaling, candidate, scaling.rows, self.names)
            certificate = self._accept(answer, judge(scaling.objective, scaling.rows, answer, self.tol))
            certificate = certificate or self._judge(candidate._replace(is_clean=False))
        except (CertificateError, np.linalg.LinAlgError):
            return None
        self.log.methods.append((method, "certified"))
        return self._solution(certificate, "native") if certificate else None

    def _solution(self, certificate: Certificate, name: str) -> Solution:
        assert self.best is not None
        methods = tuple(self.log.methods)
        if name != "native":
            methods += ((name, "certified"),)
        return Solution(certificate, name, self.log.steps, methods=methods, charge=self.best[1].charge)

    def _tries(self, solver: str, start: Start | None) -> Iterator[tuple[Scaling, str, Start | None]]:
        """Each backend, and then each once more in units that suit the linear constraints."""
        first = self.scaling
        yield from ((first, name, start) for name in self._backends(solver))
        if first.objective.penalty.constraints and not self.log.limit:
            second = Scaling.of(first.objective, first.rows, by_constraints=True)
            yield from ((second, name, None) for name in self._backends(solver))

    def _backends(self, solver: str) -> Iterator[str]:
        if solver != "auto":
            yield solver
            return
        if not self.scaling.objective.in_cvxpy:
            yield "native"
        if self.scaling.rows.table.is_local:
            yield from (name for name in ("CLARABEL", "ECOS") if name in installed())

    def _settle(self, name: str, start: Start | None) -> Solution:
        self.log.steps = 0
        with np.errstate(all="ignore"):  # an iterate that overflows is simply not certified
            for certificate in filter(None, self._attempts(name, start)):
                return self._solution(certificate, name)
        why = f"steps, since {self.log.methods[-1][1]}" if name == "native" else "calls"
        raise SolverError(f"stopped after {self.log.steps} {why}")

    def _attempts(self, name: str, start: Start | None) -> Iterator[Certificate | None]:
        """Judge the backend's answers. Only once the first is refused is it worth a look for huge cells."""
        try:
            for candidate in self._candidates(name, start, self.scaling):
                yield self._judge(candidate)
                if self._huge:
                    break
        except CertificateError:
            if not self._huge:
                raise
        if self._huge:
            if name == "native" and self.log.methods[-1][1] == "certified":
                self.log.methods[-1] = self.log.methods[-1][0], "some cells dwarf their columns"
            solve = partial(self._candidates, name, None)
            objective = self.scaling.objective
            rows = self.scaling.rows
            for answer in huge_cells.answers(objective, rows, self._huge, self.tol, solve):
                yield self._accept(answer, judge(objective, rows, answer, self.tol))
            yield from map(self._judge, solve(self.scaling))

    def _candidates(self, name: str, start: Start | None, scaling: Scaling) -> Iterator[Candidate]:
        if name == "native":
            found = choice.candidates(scaling.program, self.tol, start, self.log)
        else:
            found = external.candidates(scaling.program, name, self.tol, self.log, partial(self._best_value, scaling))
        for candidate in found:
            if all(part is None or np.isfinite(part).all() for part in candidate):
                refuse_if_separable(scaling, candidate, self.scaling.rows, self.names)
                yield candidate

    def _best_value(self, scaling: Scaling) -> float:
        return abs(self.best[1].upper) / scaling.factor if self.best else np.inf

    def _judge(self, candidate: Candidate) -> Certificate | None:
        scaling, last = self.scaling, np.inf
        program, of_ball = scaling.program, candidate.ball_duals
        if of_ball is not None:
            program = replace(program, ball=program.ball.given(candidate.weights, of_ball))
        for repaired in repair(program, candidate, self.tol, self.log.projects):
            answer = scaling.restore(*repaired)
            if of_ball is not None:
                answer = replace(answer, ball_duals=of_ball * scaling.factor)
            if scaling.objective.penalty.constraints and scaling.objective.penalty.value(answer.coef) == np.inf:
                break  # too far outside to be pulled in
            bracket = judge(scaling.objective, scaling.rows, answer, self.tol)
            if certificate := self._accept(answer, bracket):
                if not (answer.coef.any() or _CONSTANT_EXPECTED.get()):
                    self._warn_if_collapsed(repaired.weights, repaired.slopes)
                return certificate
            if bracket.lower > 0 and 0.99 * last < bracket.gap < 1.01 * last:
                break  # the duals are not what is wrong, so another step is worth more than another repair
            last = bracket.gap
        return None

    def _accept(self, answer: Answer, bracket: Bracket) -> Certificate | None:
        floor = self.scaling.program.negligible * self.scaling.factor
        certified = bracket.gap <= max(self.tol * abs(bracket.upper), floor + 4 * bracket.noise)
        if certified or self.best is None or bracket.gap < self.best[1].gap:
            self.best = answer, bracket
        return self.certify(answer, bracket) if certified else None

    @cached_property
    def _huge(self) -> HugeCells:
        return find_huge_cells(self.scaling.rows.table, huge_cells.RATIO)

    def _warn_if_collapsed(self, weights: Floats, slopes: Floats) -> None:
        """Warn if it is the adversary, not the penalty, that cancels the rows' pull on the coefficients."""
        program = self.scaling.program
        if program.ball.moves_rows or program.penalty.constraints:
            return
        plain, robust = (np.abs(program.force(each, slopes)[: program.width]) for each in (program.shares, weights))
        shrinkage = program.penalty.shrinkage
        prices = shrinkage.prices_at(0 * plain, plain) if shrinkage else 0.0
        if np.max(plain - prices) > 1e-6 and robust.sum() < 0.9 * plain.sum():
            message = f"{program.ball} leaves only a constant model: every coefficient is 0. Use a smaller radius."
            warnings.warn(message, CvxmonoWarning, stacklevel=8)
