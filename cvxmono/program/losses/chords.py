"""What the values of a convex function prove about it: its conjugate, and the range of its slopes."""

from collections.abc import Callable

import numpy as np

from ...data.tables.arrays import Floats

EPSILON = float(np.finfo(float).eps)
FAR = 1e25, 1e45  # scores at which a slope that has stopped changing is taken to be the last
INSIDE = 1e-12  # of a last slope, by which slopes stay short of it, so that rounding cannot hide a bracket
TIGHT = 1e-11  # of its terms and a typical row's, to which a conjugate is narrowed
STEPS = 200  # of doubling or halving a bracket


def conjugate_bound(loss: Callable[[Floats], Floats], slopes: Floats, start: Floats, width: float) -> Floats:
    """An upper bound on `sup_z f(z)` for `f(z) = slope z - loss(z)`, in each row. The loss is finite at `start`.

    f is concave. So where it is at least as high at a centre as a step to each side, its supremum lies within that
    step, and below the chords that are extended across it. A row with no such centre gets infinity.
    """

    def height(scores: Floats) -> Floats:
        return slopes * scores - loss(scores)

    centre, step = start, np.full(len(start), width)
    middle = height(centre)
    for _ in range(STEPS):
        left, right = height(centre - step), height(centre + step)
        rising = np.maximum(left, right) > middle
        if not rising.any():
            break
        centre, middle = _highest(centre, step, left, middle, right)
        step = np.where(rising, 2 * step, step)

    for count in range(STEPS):
        if count % 3 == 0:
            terms = np.abs(slopes) * (np.abs(centre) + width / 100) + np.abs(middle)
            enough = TIGHT * (terms + np.median(terms))
            # A side that is outside the loss's domain counts as steep as the other, and a few times more.
            drops = middle - np.stack([left, right])
            drop = np.where(np.isinf(drops), 4 * drops[::-1], drops).max(axis=0)
            if np.all(rising | (drop <= enough) | (step <= EPSILON * np.abs(centre))):
                break
        step = step / 2
        left, right = height(centre - step), height(centre + step)
        centre, middle = _highest(centre, step, left, middle, right)

    bound = _below_chords(height, centre, step, middle)
    bound += 4 * EPSILON * (np.abs(slopes * centre) + np.abs(middle))
    return np.where(rising | (middle == -np.inf), np.inf, bound)


def _below_chords(height: Callable[[Floats], Floats], centre: Floats, step: Floats, middle: Floats) -> Floats:
    """The most that a concave function can reach within a step of the centre, where its height is `middle`."""
    far_left, left, right, far_right = (height(centre + steps * step) for steps in (-2, -1, 1, 2))
    # Beside the edge of the loss's domain one chord is vertical, and the next one out takes its place.
    with np.errstate(invalid="ignore"):
        on_right = np.fmin(2 * middle - left, np.where(right > -np.inf, 2 * right - far_right, np.inf))
        on_left = np.fmin(2 * middle - right, np.where(left > -np.inf, 2 * left - far_left, np.inf))
    return np.max([middle, left, right, on_left, on_right], axis=0)


def _highest(centre: Floats, step: Floats, left: Floats, middle: Floats, right: Floats) -> tuple[Floats, Floats]:
    """Where the highest of the three points is, and its height. A tie stays at the centre."""
    best = np.maximum(left, right)
    move = np.where(right > left, step, -step)
    return np.where(best > middle, centre + move, centre), np.maximum(best, middle)


def last_slope(loss: Callable[[Floats], Floats], count: int, side: float) -> Floats:
    """Just short of each row's slope as its score goes to `side` times infinity. It is infinite if it keeps growing."""
    with np.errstate(invalid="ignore"):
        near, far = ((loss(np.full(count, 2 * side * at)) - loss(np.full(count, side * at))) / at for at in FAR)
        settled = np.isfinite(far) & (np.abs(far - near) <= INSIDE * np.abs(far) + 1e-20)
        return side * np.where(settled, far - INSIDE * np.abs(far), np.inf)
