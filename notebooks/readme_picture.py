"""Draw docs/img/risk.png: one stream's served risk beside plain refitting, for two learners on a real table."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.kernel_approximation import RBFSampler
from sklearn.pipeline import make_pipeline

import cvxmono as cm
from cvxmono import curves

X, digit = load_digits(return_X_y=True)
DIGITS = curves.Population(X, digit >= 5)
FEATURES = RBFSampler(gamma=0.0005, n_components=300, random_state=0)
PANELS = {
    "Least squares on 300 random features": make_pipeline(FEATURES, curves.LeastSquaresClassifier()),
    "A penalised logistic model": cm.RobustClassifier(),
}
SIZES = np.geomspace(50, 10_000, 60).round()

figure, axes = plt.subplots(1, 2, figsize=(9, 3.4), layout="constrained")
for ax, (title, learner) in zip(axes, PANELS.items(), strict=True):
    plain = curves.risk_curve(learner, DIGITS, SIZES, runs=2)
    guarded = curves.risk_curve(cm.MonotoneClassifier(learner), DIGITS, SIZES, runs=2)
    refitted, rose = plain.runs[0], plain.run_rises[0]
    ax.step(SIZES, guarded.runs[0], where="post", color="#0072b2", linewidth=2.2, label="Served by cvxmono", zorder=3)
    ax.plot(SIZES, refitted, color="#e69f00", label="Refit and replace")
    ax.plot(SIZES[rose], refitted[rose], "^", color="#b33c00", markersize=4, label="More data, worse model")
    ax.set(xscale="log", xlabel="Rows seen", ylabel=f"True {plain.label.lower()}")
    ax.set_title(title, fontsize="medium")
    ax.xaxis.set_major_formatter("{x:,.0f}")
    ax.spines[["top", "right"]].set_visible(False)
axes[0].legend(frameon=False, fontsize="small")
figure.suptitle("Handwritten digits: 5 to 9 against 0 to 4", fontsize="medium", fontweight="bold")
figure.savefig(Path(__file__).parents[1] / "docs" / "img" / "risk.png", dpi=160)
