"""Mehrotra's predictor-corrector method."""

from collections.abc import Iterator

import numpy as np

from .point import Point

KNOBS = dict(frac=0.99, split=1, second=1, reset=0.5, power=3, twist=0, scale=0.5, maxsig=1, guard=1, log=0, gondzio=0, minsig=1e-3)


def iterate(point: Point) -> Iterator[float]:
    """Improve the point for ever, and yield an estimate of its duality gap after each step."""
    K = KNOBS
    pairs, rows, program = point.pairs, point.rows, point.program
    slack, multiplier = pairs.slack, pairs.multiplier
    curved = rows.pieces.curvatures is not None

    def solve(aim, twist=0.0):
        miss = pairs.room - slack
        np.subtract(aim, pairs.ratio * miss, out=pairs.pull)
        direction = point.direction(twist)
        dslack = miss + pairs.move
        dmult = pairs.pull - pairs.ratio * pairs.move - multiplier
        a, b = 1 / max(-(dslack / slack).min(), 1e-9), 1 / max(-(dmult / multiplier).min(), 1e-9)
        if not K["split"]:
            a = b = min(a, b)
        return direction, dslack, dmult, a, b

    while True:
        point.factorise()
        gap = slack @ multiplier
        direction, dslack, dmult, a, b = solve(0.0)
        a, b = min(a, 1), min(b, 1)
        sigma = max(((slack + a * dslack) @ (multiplier + b * dmult) / gap), 0) ** K["power"]
        sigma = min(max(sigma, K["minsig"]), K["maxsig"])
        reach = min(a, b) ** K["scale"]
        twist = 0.0
        if K["second"]:
            point.adversary.anticipate(reach)
            if curved:
                rows.pairs.room -= reach / 2 * rows.bend(direction.scores)
                if K["twist"] and direction.scores.ndim == 1:
                    twist = reach * dmult[: len(point.levels)] * rows.pieces.curvatures[0] * direction.scores
        aim = (sigma * gap * pairs.weight - reach * dslack * dmult) / slack
        direction, dslack, dmult, a, b = solve(aim, twist)
        for _ in range(K["gondzio"]):
            if min(a, b) > 0.8:
                break
            ta, tb = min(1, 1.5 * a + 0.2), min(1, 1.5 * b + 0.2)
            prod = (slack + ta * dslack) * (multiplier + tb * dmult)
            mu = sigma * gap * pairs.weight
            fix = np.maximum(np.clip(prod, 0.1 * mu, 10 * mu) - prod, -10 * mu)
            aim = aim + fix / slack
            direction, dslack, dmult, a, b = solve(aim, twist)
        step, dual_step = min(K["frac"] * a, 1), min(K["frac"] * b, 1)

        for _ in range(30):
            scores = point.scores + step * direction.scores
            pieces = program.loss.pieces(scores, program.y)
            if not (curved and K["guard"]):
                break
            error = pieces.values - rows.pieces.values - step * (direction.levels - rows.pairs.move)
            flat = direction.theta.reshape(-1)
            allowed = np.vdot(rows.pairs.multiplier, rows.bend(direction.scores)) + point.system.diagonal @ flat**2
            if np.vdot(rows.pairs.multiplier, error) <= step * (0.9 * allowed + gap) + 1e-14 * abs(point.value):
                break
            step /= 2
            dual_step = min(dual_step, step)
        slack += step * dslack
        multiplier += dual_step * dmult
        point.advance(direction, step, dual_step, scores, pieces)
        if K["reset"]:
            np.copyto(slack, pairs.room, where=pairs.room > K["reset"] * slack)
        if K["log"]:
            print(
                f"val {point.value:.8g} gap {slack @ multiplier:.2e} miss {multiplier @ np.abs(pairs.room - slack):.2e} sig {sigma:.2e} step {step:.3f} {dual_step:.3f}"
            )
        yield multiplier @ (slack + np.abs(pairs.room - slack))
