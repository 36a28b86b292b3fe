"""Dates and durations as spreadsheets write them, whatever the settings of the process."""

import decimal
import io
import locale

import numpy as np
import pandas as pd
import polars as pl
import pytest

import cvxmono as cm
from cvxmono.data.tables import frames

MONTHS = pd.date_range("2021-01-01", periods=36, freq="MS")
DAYS = (MONTHS - pd.Timestamp(0)).days.to_numpy()


def encoded(cells, encoder=None):
    table = pd.DataFrame({"x": cells})
    return (encoder or cm.TableEncoder().fit(table)).transform(table)[:, 0]


@pytest.mark.parametrize(
    "form", ["%b-%y", "%B-%y", "%b '%y", "%b/%y", "%b%y", "%b %Y", "%m/%Y", "%Y-%m", "%a, %d %b %Y"]
)
def test_months(form):
    np.testing.assert_array_equal(encoded(MONTHS.strftime(form)), DAYS)


def test_quarters():
    for form in "{year}Q{quarter}", "Q{quarter} {year}":
        cells = [form.format(year=month.year, quarter=month.quarter) for month in MONTHS[::3]]
        np.testing.assert_array_equal(encoded(cells), DAYS[::3])


@pytest.mark.parametrize("form", ["{}:24:00", "{:02}:24", "PT{}H24M"])
def test_durations_beyond_a_day(form):
    hours = np.array([*range(30), 124, 1000])
    cells = [form.format(each) for each in hours]
    first_day = cm.TableEncoder().fit(pd.DataFrame({"x": cells[:20]}))
    for encoder in None, first_day:
        np.testing.assert_allclose(encoded(cells, encoder), (hours + 0.4) / 24)


def test_times_of_day_in_a_stream_turn_out_to_be_durations():
    first = pl.read_csv(io.StringIO("x\n01:00:00\n23:00:00"), try_parse_dates=True)
    later = frames.admit(pl.DataFrame({"x": ["24:24:00"]}), frames.form_of(first))
    np.testing.assert_allclose(cm.TableEncoder().fit_transform(frames.concat([first, later]))[:, 0] * 24, [1, 23, 24.4])


@pytest.mark.parametrize("kind", [int, float, str])
def test_the_advice_for_serial_dates_works(kind):
    encoder = cm.TableEncoder().fit(pd.DataFrame({"x": MONTHS.strftime("%Y-%m-%d")}))
    column = pd.Series(DAYS + 25_569).astype(kind)
    with pytest.raises(cm.InputError, match="serial date") as refusal:
        encoded(column, encoder)
    advice = 'pandas.to_datetime(pandas.to_numeric(column), unit="D", origin="1899-12-30")'
    assert advice in str(refusal.value)
    np.testing.assert_array_equal(encoded(eval(advice, {"pandas": pd, "column": column}), encoder), DAYS)


def test_a_german_locale_has_no_effect():
    cells, before = MONTHS.strftime("%A %d %B %Y"), locale.setlocale(locale.LC_TIME)
    try:
        locale.setlocale(locale.LC_TIME, "de_DE.UTF-8")
    except locale.Error:
        pytest.skip("This machine has no German locale.")
    try:
        np.testing.assert_array_equal(encoded(cells), DAYS)
    finally:
        locale.setlocale(locale.LC_TIME, before)


def test_a_narrow_decimal_context_has_no_effect():
    table = pd.DataFrame({"x": [f"1234567.{digit}" for digit in range(1, 6)] * 2})
    with decimal.localcontext(prec=6, traps=[decimal.Inexact, decimal.FloatOperation]):
        assert cm.TableEncoder(kinds={"x": "category"}).fit_transform(table).shape == (10, 5)
