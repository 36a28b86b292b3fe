"""A demo on real tables: `python -m cvxmono`."""

import numpy as np
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.preprocessing import normalize, scale

from .data.tables.arrays import Floats
from .display import Table
from .estimators import MonotoneClassifier, RobustClassifier
from .gate import LogLoss
from .papers import learn_finite
from .problem import Problem
from .program.balls import TV

ANGLES = np.arange(0, 360, 30)
STOPS = (50, 100, 150, 200, 300, 400, 800, 1_600, 3_200, 6_400)


def robust_linear_model() -> str:
    """Solve one program over a total-variation ball, and read its duals."""
    X, y = load_breast_cancer(return_X_y=True)
    X = scale(X)
    certificate = Problem(X, y, "logistic", TV(0.01), l2=0.01).solve().certificate
    certificate.verify(X, y)
    raised = ", ".join(f"row {row} ({certificate.weights[row]:.4f})" for row in certificate.raised)
    lines = [
        ("verified", f"{certificate.lower:.8f} <= optimum <= {certificate.upper:.8f}"),
        ("worst case", f"drops {len(certificate.dropped)} rows of weight {1 / len(y):.4f}, and raises {raised}"),
        ("slope", f"another 0.001 of radius costs about {0.001 * certificate.slope:.4f}"),
    ]
    return Table(lines, title="1. A logistic model over a TV ball of radius 0.01, on the breast cancer table").text()


def finite_class() -> str:
    """Run Algorithm 2 on a dozen linear models, and read the duals of each decision."""
    X, y = load_breast_cancer(return_X_y=True)
    points = normalize(scale(X[:, 20:22]))  # a tumour's worst radius and texture
    models = 2 * np.column_stack([np.cos(np.radians(ANGLES)), np.sin(np.radians(ANGLES))])
    hinge = np.maximum(1 - (2 * y - 1) * (models @ points.T), 0) / 3
    rows = np.random.default_rng(0).integers(len(y), size=800)
    run = learn_finite(hinge, rows, "ipm", initial=4, start=50, schedule=2, screen=False)
    run.verify()
    lines = [
        (
            decision.rows,
            f"h{decision.label}",
            f"{decision.radius:.3f}",
            f"{decision.value:+.3f}",
            f"{decision.margin:.4f}",
            decision.verdict,
            f"{decision.certificate.multiplier:.2f}",
            _signed_shares(decision.certificate.mixture),
        )
        for decision in run.history[1:]
    ]
    header = "k", "rival", "r_k", "value", "delta_k", "verdict", "lambda", "mixture pi"
    title = (
        f"2. The linear program over mixtures, for {len(models)} linear models h on two of its columns\n"
        "A rival replaces h4 once its worst-case value + delta_k <= 0."
    )
    return Table(lines, header, title).text()


def guarded_stream() -> str:
    """Stream rows into a monotone classifier and into plain refitting."""
    table, digits = load_digits(return_X_y=True)
    labels = digits >= 5
    drawn = np.random.default_rng(0).integers(len(labels), size=STOPS[-1])
    X, y = table[drawn], labels[drawn]
    risk = LogLoss(floor=0.01)
    model = MonotoneClassifier(risk=risk)
    served, refitted = [], []
    for start, stop in zip((0, *STOPS), STOPS, strict=False):
        model.partial_fit(X[start:stop], y[start:stop])
        refit = RobustClassifier().fit(X[:stop], y[:stop])
        served.append(risk.scale * risk(model, table, labels))
        refitted.append(risk.scale * risk(refit, table, labels))
    audit = model.verify()

    lines = zip(STOPS, _with_rises(served), _with_rises(refitted), strict=True)
    title = "3. A guarded stream of draws from the digits table: the true log loss, floored at 0.01"
    risks = Table(list(lines), ("rows", "served model", "plain refitting"), title)
    return f"{risks.text()}\nVerified: {audit.promotions} promotions, and the certificates of {audit.fits} fits."


def _signed_shares(mixture: Floats) -> str:
    terms = [f"{'+-'[sign]}{mixture[model, sign]:.2f} h{model}" for model, sign in np.argwhere(mixture > 0.005)]
    return " ".join(terms)


def _with_rises(risks: list[float]) -> list[str]:
    rises = np.diff(risks, prepend=risks[0]) > 0
    return [f"{risk:.3f}  rose" if rose else f"{risk:.3f}" for risk, rose in zip(risks, rises, strict=True)]


def main() -> None:
    """Print the three parts, which fit one screen."""
    print(robust_linear_model(), finite_class(), guarded_stream(), sep="\n\n")


if __name__ == "__main__":
    main()
