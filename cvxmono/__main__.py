"""A demo on a real table: `python -m cvxmono`."""

import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from .display import Table
from .estimators import MonotoneClassifier

STOPS = (50, 75, 100, 150, 200, 300, 400, 600, 800, 1_200, 1_600, 2_400, 3_200, 4_800, 6_400, 9_600)


def main() -> None:
    """Stream rows into a monotone classifier and into plain refitting, and check the certificates."""
    table, labels = load_breast_cancer(return_X_y=True)
    drawn = np.random.default_rng(0).integers(len(labels), size=STOPS[-1])
    X, y = table[drawn], labels[drawn]
    print(
        f"Drawing {len(y):,} rows at random from scikit-learn's breast cancer table, unscaled.\n"
        f"The true risk is then the mean over its {len(labels)} rows: here the log loss, floored at 0.01.\n"
    )

    model, refit = MonotoneClassifier(), make_pipeline(StandardScaler(), LogisticRegression())
    risks = []
    for start, stop in zip((0, *STOPS), STOPS, strict=False):
        model.partial_fit(X[start:stop], y[start:stop])
        refit.fit(X[:stop], y[:stop])
        assert model.risk_ is not None
        risks.append([model.risk_.scale * model.risk_(learner, table, labels) for learner in (model, refit)])
    rises = np.diff(risks, axis=0, prepend=[risks[0]]) > 0
    lines = [
        [stop, *(f"{risk:.4f}{'  rose' * bool(rose)}" for risk, rose in zip(pair, marks, strict=True))]
        for stop, pair, marks in zip(STOPS, risks, rises, strict=True)
    ]
    print(model.history_, Table(lines, ("rows", "served model", "plain refitting"), "True risk").text(), sep="\n\n")

    promotion = model.history_.promotions[-1]
    promotion.certificate.verify()
    print(f"\nThe promotion at {promotion.rows:,} rows is verified.\n{promotion.certificate}")
    certificate = model.certificate_
    certificate.verify(*model.rows_seen(0, promotion.trained_on))
    print(
        f"\nThe served model's certificate is verified against its {promotion.trained_on:,} training rows:\n"
        f"{certificate.lower:.9f} <= optimum <= {certificate.upper:.9f}, a gap of {certificate.gap:.1e}"
    )


if __name__ == "__main__":
    main()
