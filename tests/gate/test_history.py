import pandas as pd

from cvxmono import Decision, History


def history(count):
    verdicts = {0: "started", 500: "promoted"}
    return History(
        Decision(k, verdicts.get(k, "rejected"), evidence=k / 8, rows=k, trained_on=k, note="<b>$x$ & y")
        for k in range(count)
    )


def test_a_long_history_shows_its_ends_and_its_promotions():
    title, header, *lines = repr(history(100_000)).splitlines()
    assert title == "History: 1 started, 99,998 rejected, 1 promoted"
    assert header.split() == ["rows", "verdict", "trained_on", "evidence", "note"]
    assert [line.split()[0] for line in lines] == ["0", "1", "2", "...", "500", "...", "99997", "99998", "99999"]
    assert repr(History()) == "History: empty"


def test_notebook_displays_keep_user_text_as_text():
    for shown in history(2), history(2)[1]:
        assert "&lt;b&gt;" in shown._repr_html_() and "<b>" not in shown._repr_html_()
        assert "<b>$x$ & y" in repr(shown)


def test_the_table_suits_pandas():
    frame = pd.DataFrame(history(600).table())
    assert frame.query("verdict == 'promoted'")[["rows", "evidence"]].values.tolist() == [[500, 62.5]]
