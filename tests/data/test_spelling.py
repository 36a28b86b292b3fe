import math
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cvxmono.data.tables import spelling

NO = math.nan


@pytest.mark.parametrize(
    ("cell", "point", "comma"),
    [
        (" 12 ", 12, 12),
        ("1,650.88", 1650.88, NO),
        ("1.650,88", NO, 1650.88),
        ("1\N{NARROW NO-BREAK SPACE}650,88 €", NO, 1650.88),
        ("1'650.88", 1650.88, NO),
        ("12,34,567", 1234567, NO),
        ("1,234", 1234, 1.234),
        ("0,234", NO, 0.234),
        ("$1,234", 1234, NO),
        ("($1.50)", -1.5, NO),
        ("\N{MINUS SIGN}.5", -0.5, NO),
        ("3.5-", -3.5, NO),
        ("12.5%", 0.125, NO),
        ("1.5E-03", 0.0015, NO),
        ("-inf", -math.inf, -math.inf),
        (Decimal("2.50"), 2.5, 2.5),
        ("TRUE", 1, 1),
        *[(text, NO, NO) for text in ("no", "1_000", "1,2,3", "1.2.3", "2A", "e5", "'e5", "--inf", "10-12", "(5", "")],
    ],
)
def test_numbers(cell, point, comma):
    np.testing.assert_equal(spelling.number(cell), (point, comma))


MOMENT = datetime(2024, 3, 15, 14, 5, tzinfo=UTC).timestamp()
DAY = datetime(2024, 3, 15, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("expected", "cells"),
    [
        (DAY, [date(2024, 3, 15), np.datetime64("2024-03-15"), "2024-03-15", "2024/3/15", "15/03/2024", "3/15/24"]),
        (DAY, ["15.03.2024", "15-Mar-24", "March 15th, 2024", "Friday, 15 March 2024", "15MAR2024"]),
        (MOMENT, ["2024-03-15T14:05:00Z", "2024-03-15 15:05+01:00", "2024-03-15 14:05:00 UTC", "3/15/2024 2:05 PM"]),
        (MOMENT, ["Fri, 15 Mar 2024 15:05:00 +0100", "15.03.2024, 14:05", datetime(2024, 3, 15, 14, 5)]),
        (MOMENT - DAY, [time(14, 5), "14:05", "2:05 pm", timedelta(hours=14, minutes=5), "0 days 14:05:00"]),
        (-3600, ["-1 days +23:00:00", "-1 day, 23:00:00", np.timedelta64(-1, "h")]),
        (NO, ["2024-02-30", "13/13/2024", "1.2.10", "10-12", "May", "room 101", "2024", 20240315, "25:61"]),
    ],
)
def test_dates(expected, cells):
    for cell in cells:
        np.testing.assert_equal(np.fmax(*spelling.seconds(cell)), expected, err_msg=repr(cell))


def test_a_date_can_have_two_meanings():
    assert spelling.seconds("01/02/2024") == (spelling.seconds("2024-02-01")[0], spelling.seconds("2024-01-02")[0])


def test_spellings_of_a_category_agree_and_different_categories_do_not():
    groups = [
        ["San José", " SAN  JOSÉ ", "San\N{NO-BREAK SPACE}Jose\N{COMBINING ACUTE ACCENT}"],
        ["01", 1, 1.0, True, "TRUE", "1.00", np.int8(1), Decimal(1)],
        ["0", -0.0, "-0", False, "000"],
        ["", " ", "?", "N/A", "NULL"],
        [date(2024, 1, 2), datetime(2024, 1, 2), "2024-01-02"],
        ["NA"],
        ["12345678901234567890"],
        ["12345678901234567891"],
    ]
    keys = [set(map(spelling.category, group)) for group in groups]
    assert [len(each) for each in keys] == [1] * len(groups) and len(set().union(*keys)) == len(groups)


@given(st.floats(allow_nan=False))
def test_a_float_survives_being_text(value):
    assert spelling.number(repr(value))[0] == value


@given(st.lists(st.text("0123456789.,:-+/' ()$%eEtz²٣", max_size=12), min_size=40, max_size=40))
def test_no_text_breaks_a_reader(cells):
    for cell in cells:
        assert len(spelling.number(cell)) == len(spelling.seconds(cell)) == 2
        assert isinstance(spelling.category(cell), str)
