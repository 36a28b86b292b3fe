"""The veto, the bound on the weights, and corrections that overturn a promotion."""

import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss, mean_squared_error

import cvxmono as cm
from tests.deceptions import RISK, Column
from tests.streams import feed, linear, turning

X, Y = turning(np.zeros(20_000), 0)
IDS = np.arange(20_000)


def duel(losses, size, risk=RISK, options=None, **given):
    """A gate after a challenger with these losses has met a served model that always loses 0.5."""
    gate = cm.Gate(Column(0), risk, **options or {}).challenge(Column(1))
    rows = np.column_stack([np.full(len(losses), 0.5), losses])
    columns = given | {"ids": np.arange(len(losses))}
    for start in range(0, len(losses), size):
        part = slice(start, start + size)
        gate.observe(rows[part], np.zeros(len(rows[part])), **{name: each[part] for name, each in columns.items()})
    return gate


def test_a_fit_on_more_rows_goes_on_from_where_a_fit_on_fewer_stopped():
    """So the guarantee of one run holds between two sizes of a table."""

    def decisions(rows):
        shuffled = cm.MonotoneClassifier().fit(X[:rows], Y[:rows]).rows_seen()[0]
        places = np.argsort(X[:rows, 0])[np.argsort(np.argsort(shuffled[:, 0]))]
        undone = np.argsort(places)  # rows that this shuffle puts back in the order of X
        history = cm.MonotoneClassifier().fit(X[undone], Y[undone]).history_
        return [(each.rows, each.verdict, each.trained_on) for each in history]

    fewer, more = decisions(1500), decisions(6000)
    assert more[: len(fewer)] == fewer and any(verdict == "promoted" for _, verdict, _ in fewer)


def test_a_batch_is_judged_whole():
    losses = np.where(np.arange(2000) < 500, 0.1, 0.7)
    assert not duel(losses, 2000).history.promotions and duel(losses, 500).history.promotions


def test_a_challenger_that_is_better_on_rare_customers_alone_is_held_and_the_status_says_why():
    rng = np.random.default_rng(0)
    customers = rng.choice(4000, 60_000, p=np.repeat([200, 1], 2000) / 402_000)
    gate = duel(np.where(customers < 2000, 0.55, 0.0), 60_000, groups=customers)
    (live,) = gate.status().duels
    assert live.evidence > live.threshold and live.held_by == "hold-out" and "veto" in gate.status().reason

    returning = np.arange(3000) % 100
    assert "group and a period" in duel(np.full(3000, 0.5), 500, groups=returning).status().reason


def test_group_sizes_that_depend_on_the_label_do_not_promote_a_model_that_is_worse_for_each_row():
    rng = np.random.default_rng(0)
    labels = 1 * (rng.random(3000) < 0.1)
    groups = np.repeat(np.arange(3000), np.where(labels, 20, 1))
    referee = cm.Referee("rows", "log_loss").challenge("groups")
    referee.observe(
        {"rows": np.full(len(groups), 0.69), "groups": np.full(len(groups), 0.1)}, labels[groups], groups=groups
    )
    assert referee.name == "rows" and referee.status().duels[0].held_by == "hold-out"


@pytest.mark.parametrize("seed", range(4))
def test_no_promotion_raises_the_plain_error_on_its_own_rows(seed):
    rows, y = linear(6000, 0.5, seed)
    rows[np.random.default_rng(seed).random(6000) < 0.002, 3] = 999
    model, served = cm.MonotoneRegressor(Ridge()).partial_fit(rows[:50], y[:50]), []
    for start in range(50, 6000, 100):
        before = model.estimator_
        model.partial_fit(rows[start : start + 100], y[start : start + 100])
        if len(model.history_.promotions) > len(served):
            served.append((model.history_.promotions[-1], before, model.estimator_))
    for won, *models in served:
        held_out, targets = model.rows_seen(won.opened, won.rows)
        plain = [mean_squared_error(targets, each.predict(held_out)) for each in models]
        assert plain[1] < plain[0] and won.plain_losses == pytest.approx(plain)
    assert served


def rare_heavy_rows(seed, rows=6000):
    heavy = np.random.default_rng(seed).random(rows) < 0.002
    return np.where(heavy, 1.0, 0.3), np.where(heavy, 2000.0, 1.0)


@pytest.mark.parametrize("seed", range(10))
def test_no_challenger_wins_wrongly_once_a_heavy_row_has_come_or_is_declared(seed):
    losses, weights = rare_heavy_rows(seed)
    assert not duel(losses, 200, options={"max_weight": 2000}, sample_weight=weights).history.promotions
    losses[50], weights[50] = 1.0, 2000
    assert not duel(losses, 200, sample_weight=weights).history.promotions


def test_a_weight_above_the_declared_one_is_refused():
    with pytest.raises(cm.InputError, match="max_weight is 10"):
        duel(np.zeros(5), 5, options={"max_weight": 10}, sample_weight=np.arange(8.0, 13))


def test_every_row_of_the_heaviest_weight_is_evidence():
    rng = np.random.default_rng(0)
    weights = np.where(rng.random(2000) < 0.05, 40.0, 1.0)
    losses = rng.random(2000)
    gate = duel(losses, 20, sample_weight=weights)
    assert gate.status().duels[0].gain == pytest.approx(np.average(0.5 - losses[100:], weights=weights[100:]))


def test_a_tie_under_uneven_weights_wins_no_more_often_than_its_stake():
    def wins(seed):
        heavy = np.random.default_rng(seed).random(1500) < 1 / 41
        heavy[0] = True
        return bool(duel(np.where(heavy, 1.0, 0.0), 150, sample_weight=np.where(heavy, 40.0, 1.0)).history.promotions)

    assert binomtest(sum(map(wins, range(150))), 150, 0.0153, "greater").pvalue > 0.01


def test_a_huge_weight_that_is_corrected_does_not_slow_later_duels():
    weights = np.where(IDS == 2500, 1e4, 1.0)
    model = feed(cm.MonotoneClassifier(window=2000), X[:3000], Y[:3000], 100, sample_weight=weights, ids=IDS)
    model.partial_fit(X[2500:2501], Y[2500:2501], sample_weight=[1.0], ids=[2500])
    feed(model, X[:4000], 1 - Y[:4000], 100, start=3000, sample_weight=np.ones(4000), ids=IDS)
    assert model.score(X[-2000:], 1 - Y[-2000:]) > 0.75


@pytest.mark.parametrize("size", [100, 2000])
@pytest.mark.parametrize("remedy", ["corrected", "forgotten", "weight 0"])
def test_the_earlier_model_returns_when_a_wrongly_joined_month_is_mended(size, remedy):
    month, wrong = slice(6000, 8000), Y.copy()
    wrong[month] = np.random.default_rng(0).permutation(Y[month])
    model = feed(cm.MonotoneClassifier(), X[:6000], Y[:6000], size, ids=IDS)
    before = log_loss(Y[-5000:], model.predict_proba(X[-5000:]))
    feed(model, X[:8000], wrong[:8000], size, start=6000, ids=IDS)
    assert model.history_.promotions[-1].rows > 6000
    if remedy == "forgotten":
        model.forget(IDS[month])
    else:
        model.partial_fit(
            X[month], Y[month], sample_weight=np.full(2000, 1.0 * (remedy == "corrected")), ids=IDS[month]
        )
    assert log_loss(Y[-5000:], model.predict_proba(X[-5000:])) < 1.01 * before
    assert "overturned" in model.history_.unproved[-1].note and model.verify().unproved
    assert feed(model, X[:10_000], Y[:10_000], size, start=8000, ids=IDS).score(X[-5000:], Y[-5000:]) > 0.82


@pytest.mark.parametrize("kind", ["gate", "referee"])
def test_a_promotion_on_labels_that_had_not_matured_is_undone(kind):
    early = Y * (np.random.default_rng(0).random(len(Y)) < 0.5)
    models = {
        "right": LogisticRegression().fit(X[-5000:], Y[-5000:]),
        "hasty": LogisticRegression().fit(X[-5000:], early[-5000:]),
    }
    if kind == "gate":
        subject, rows = cm.Gate(models["right"], name="right").challenge(models["hasty"], "hasty"), X[:3000]
    else:
        subject = cm.Referee("right", classes=[0, 1]).challenge("hasty")
        rows = {name: model.predict_proba(X[:3000]) for name, model in models.items()}
    assert subject.observe(rows, early[:3000], ids=IDS[:3000]).name == "hasty"
    assert subject.observe(rows, Y[:3000], ids=IDS[:3000]).name == "right" and subject.verify().unproved == 1


def test_forgetting_a_few_rows_or_all_old_ones_keeps_a_promotion_that_later_rows_bear_out():
    model = feed(cm.MonotoneClassifier(), X[:3000], Y[:3000], 50, ids=IDS)
    last, before = model.history_.promotions[-1], model.predict_proba(X)
    model.forget(IDS[last.opened : last.opened + 5]).forget(IDS[: last.rows])
    assert last.rows < 2500 and np.array_equal(model.predict_proba(X), before) and not model.history_.unproved


def test_a_stalled_gate_advises_what_a_gate_can_do():
    rows, y = linear(2000, 0.01, 0)
    poor, good = (Ridge(1e-9).fit(rows[-n:], y[-n:]) for n in (40, 1000))
    reason = cm.Gate(poor, cm.SquaredError(100.0)).challenge(good).observe(rows[:900], y[:900]).status().reason
    assert "A new Gate with risk=cvxmono.SquaredError()" in reason and "set_params" not in reason


def test_weights_that_keep_growing_do_not_restart_every_duel():
    losses = np.random.default_rng(0).uniform(0.18, 0.78, 10_000)
    gate = duel(losses, 100, sample_weight=2 ** (np.arange(10_000) / 300))
    assert gate.history.promotions and len(gate.history.rescalings) < 30
