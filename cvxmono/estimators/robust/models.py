"""The public estimators and their settings."""

from typing import Any

from ...program.balls import Ball
from ...program.losses import Loss
from .search import Search
from .tasks import Classifier, Regressor


class RobustClassifier(Classifier):
    """A linear classifier that minimises the worst mean loss over a ball of row weightings, with a proof.

    Columns are standardised inside the penalty, so X needs no scaling, and `coef_` is in the units of X.

    Args:
        loss: "logistic", "hinge", "squared_hinge", "multinomial", or a `Loss`. With more than two classes "logistic"
            means "multinomial", and the hinge losses raise an error: wrap those in `OneVsRestClassifier`.
        ball: The adversary's ball. None means `TV(1 / n)`, where n is the number of rows or their total weight. If a
            row's share of the weight is less, that is the radius, so that no row's weight more than doubles.
        l2: The ridge penalty `l2/2 |w|^2` on the coefficients of standardised columns, beside the mean loss.
            "auto" learns it from the data, column by column.
        l1: The lasso penalty on the same coefficients. Add `l2=0` for a pure lasso.
        bounds: `(lower, upper)` for `coef_`, in the units of X: numbers, one number per column, or None.
        norm_bound: The largest Euclidean norm of the coefficients of standardised columns.
        constraints: A `scipy.optimize.LinearConstraint` on `coef_`, in the units of X, or a list of them. With a
            column per column of X, one holds for each class; otherwise it acts on `coef_.ravel()`.
        unpenalised: The names or positions of columns that `l2`, `l1` and `norm_bound` leave out.
        column_groups: One label per column, so that `l1` keeps or drops each group whole. "names" groups the columns
            whose names agree up to an "=", as those of one category from `TableEncoder` do.
        class_weight: A dictionary of factors on `sample_weight`, by class. "balanced" gives all classes one total.
        fit_intercept: Whether there is an intercept. Without one, columns are scaled by their root mean square.
        solver: "auto", "native", or the name of a cvxpy solver.
        tol: The largest certified gap, relative to the optimum.
        max_iter: A limit on the solver's iterations. Reaching it raises an error.
        progress: Whether to count the iterations on the terminal. None does so for a long solve on Dask.

    Attributes:
        classes_: The labels, sorted.
        coef_: Of shape (1, columns) for two classes, and (classes, columns) for the multinomial loss.
        intercept_: One per row of `coef_`.
        certificate_: The proof; `certificate_.verify(X, y)` checks it against the data given to `fit`.
        loss_: The loss that was used.
        ball_: The ball that was used.
        l2_: The ridge penalty that was used.
        penalty_scale_: One factor per column: the penalties act on `penalty_scale_ * coef_`.
        solver_: The backend that found the answer.
        n_iter_: Its iterations.
    """

    def __init__(
        self,
        loss: str | Loss = "logistic",
        ball: Ball | None = None,
        *,
        l2: float | str = "auto",
        l1: float = 0.0,
        bounds: tuple[Any, Any] | None = None,
        norm_bound: float | None = None,
        constraints: Any = None,
        unpenalised: Any = None,
        column_groups: Any = None,
        class_weight: Any = None,
        fit_intercept: bool = True,
        solver: str = "auto",
        tol: float = 1e-6,
        max_iter: int | None = None,
        progress: bool | None = None,
    ) -> None:
        self.loss = loss
        self.ball = ball
        self.l2 = l2
        self.l1 = l1
        self.bounds = bounds
        self.norm_bound = norm_bound
        self.constraints = constraints
        self.unpenalised = unpenalised
        self.column_groups = column_groups
        self.class_weight = class_weight
        self.fit_intercept = fit_intercept
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.progress = progress


class RobustRegressor(Regressor):
    """A linear regression that minimises the worst mean loss over a ball of row weightings, with a proof.

    The other arguments and the attributes are those of `RobustClassifier`, without `class_weight`, and with `coef_`
    a vector and `intercept_` a number.

    Args:
        loss: "squared", "absolute", "quantile" (the median), "huber", "poisson", "gamma", "tweedie", "binomial",
            or a `Loss` such as `Quantile(0.9)` or `Tweedie(1.2)`.
            "huber" takes its threshold from the data; `Huber(threshold)` fixes it, in the units of y.
    """

    def __init__(
        self,
        loss: str | Loss = "squared",
        ball: Ball | None = None,
        *,
        l2: float | str = "auto",
        l1: float = 0.0,
        bounds: tuple[Any, Any] | None = None,
        norm_bound: float | None = None,
        constraints: Any = None,
        unpenalised: Any = None,
        column_groups: Any = None,
        fit_intercept: bool = True,
        solver: str = "auto",
        tol: float = 1e-6,
        max_iter: int | None = None,
        progress: bool | None = None,
    ) -> None:
        self.loss = loss
        self.ball = ball
        self.l2 = l2
        self.l1 = l1
        self.bounds = bounds
        self.norm_bound = norm_bound
        self.constraints = constraints
        self.unpenalised = unpenalised
        self.column_groups = column_groups
        self.fit_intercept = fit_intercept
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.progress = progress


class RobustClassifierCV(Search, Classifier):
    """A `RobustClassifier` whose penalties and radius are chosen by cross-validation, along warm paths.

    Every combination is fitted and certified on each fold, and the best is fitted again on all rows. The other
    arguments and attributes are those of `RobustClassifier`.

    Args:
        ball: The kind of ball, and its radius unless there are `radii`. None is `TV(0)`.
        l1s: The lasso penalties, or how many to take from the default grid. None is no lasso.
        l2s: The ridge penalties, how many to take from the default grid, or "auto" for the learnt one. None is 0 with
            `l1s`, "auto" with several `radii`, and otherwise 10 from the grid.
        radii: The radii of the ball.
        cv: A number of folds, a splitter, or pairs of row positions. A splitter gets the `groups`. A number spreads
            each of fewer than 50 groups over all folds, and holds more groups out whole.
        scoring: What to maximise on the held-out rows. None is minus their mean loss, "worst_group" minus that of
            their worst group, and a ball such as `CVaR(0.9)` minus their worst case in it, over groups if there are
            any. Otherwise a scikit-learn scorer, or its name.
        n_jobs: How many folds joblib runs at once.
        progress: Whether to show a bar. None shows one once the search has taken a few seconds.

    Attributes:
        l1_: The lasso penalty that was chosen, as `l2_` is the ridge penalty.
        radius_: The radius that was chosen.
        best_score_: Their mean score over the folds.
        cv_results_: One line per combination, for `pandas.DataFrame`: its `l1`, `l2` and `radius`, its
            `mean_test_score` and `std_test_score`, and `split0_test_score` and so on.
    """

    def __init__(
        self,
        loss: str | Loss = "logistic",
        ball: Ball | None = None,
        *,
        l1s: Any = None,
        l2s: Any = None,
        radii: Any = None,
        cv: Any = 5,
        scoring: Any = None,
        bounds: tuple[Any, Any] | None = None,
        norm_bound: float | None = None,
        constraints: Any = None,
        unpenalised: Any = None,
        column_groups: Any = None,
        class_weight: Any = None,
        fit_intercept: bool = True,
        solver: str = "auto",
        tol: float = 1e-6,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> None:
        self.loss = loss
        self.ball = ball
        self.l1s = l1s
        self.l2s = l2s
        self.radii = radii
        self.cv = cv
        self.scoring = scoring
        self.bounds = bounds
        self.norm_bound = norm_bound
        self.constraints = constraints
        self.unpenalised = unpenalised
        self.column_groups = column_groups
        self.class_weight = class_weight
        self.fit_intercept = fit_intercept
        self.solver = solver
        self.tol = tol
        self.n_jobs = n_jobs
        self.progress = progress


class RobustRegressorCV(Search, Regressor):
    """A `RobustRegressor` whose penalties and radius are chosen as those of `RobustClassifierCV` are."""

    def __init__(
        self,
        loss: str | Loss = "squared",
        ball: Ball | None = None,
        *,
        l1s: Any = None,
        l2s: Any = None,
        radii: Any = None,
        cv: Any = 5,
        scoring: Any = None,
        bounds: tuple[Any, Any] | None = None,
        norm_bound: float | None = None,
        constraints: Any = None,
        unpenalised: Any = None,
        column_groups: Any = None,
        fit_intercept: bool = True,
        solver: str = "auto",
        tol: float = 1e-6,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> None:
        self.loss = loss
        self.ball = ball
        self.l1s = l1s
        self.l2s = l2s
        self.radii = radii
        self.cv = cv
        self.scoring = scoring
        self.bounds = bounds
        self.norm_bound = norm_bound
        self.constraints = constraints
        self.unpenalised = unpenalised
        self.column_groups = column_groups
        self.fit_intercept = fit_intercept
        self.solver = solver
        self.tol = tol
        self.n_jobs = n_jobs
        self.progress = progress
