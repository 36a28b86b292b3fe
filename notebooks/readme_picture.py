"""Draw docs/img/risk.png: one stream's served risk beside plain refitting, on a real table and on a hard case."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits

import cvxmono as cm
from cvxmono import curves

X, digit = load_digits(return_X_y=True)
PANELS = {
    "Logistic model on handwritten digits": (cm.RobustClassifier(), curves.Population(X, digit >= 5)),
    "Least squares on 150 Gaussian features": (curves.LeastSquaresClassifier(), curves.peaking(150)),
}
SIZES = np.geomspace(50, 20_000, 80).round()

figure, axes = plt.subplots(1, 2, figsize=(9, 3.2), layout="constrained")
for ax, (title, (learner, distribution)) in zip(axes, PANELS.items(), strict=True):
    plain = curves.risk_curve(learner, distribution, SIZES, runs=2)
    guarded = curves.risk_curve(cm.MonotoneClassifier(learner), distribution, SIZES, runs=2)
    refitted, rose = plain.runs[0], plain.run_rises[0]
    ax.step(SIZES, guarded.runs[0], where="post", color="#0072b2", linewidth=2.2, label="Served by cvxmono", zorder=3)
    ax.plot(SIZES, refitted, color="#e69f00", label="Refit and replace")
    ax.plot(SIZES[rose], refitted[rose], "^", color="#b33c00", markersize=4, label="More data, worse model")
    ax.set(xscale="log", xlabel="Rows seen", ylabel=f"True {plain.label.lower()}")
    ax.set_title(title, fontsize="medium")
    ax.xaxis.set_major_formatter("{x:,.0f}")
    ax.spines[["top", "right"]].set_visible(False)
axes[1].legend(frameon=False)
figure.savefig(Path(__file__).parents[1] / "docs" / "img" / "risk.png", dpi=160)
