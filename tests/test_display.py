from xml.etree import ElementTree

import numpy as np

from cvxmono.display import Displayed, Table


def test_text_aligns_columns_and_rounds_floats():
    table = Table([["a", 1 / 3], ["long name", None], ["b", np.float32(2)]], header=["name", "value"], title="Title")
    assert table.text().splitlines() == [
        "Title",
        "name       value",
        "a          0.333333",
        "long name",
        "b          2",
    ]


def test_html_shows_names_as_typed():
    name = "<b>cost</b> in $ & $x_1$"
    page = ElementTree.fromstring(Table([[name]], header=[name], title=name).html())
    assert ["".join(page.find(f".//{tag}").itertext()) for tag in ("strong", "th", "td")] == [name] * 3
    assert page.find(".//b") is None
    assert all(text.count("$") <= 1 for text in page.itertext())


def test_a_result_shows_all_its_tables():
    class Result(Displayed):
        def _tables(self):
            return [Table([["rows", 3]]), Table([], header=["empty"])]

    assert repr(Result()) == "rows  3\n\nempty"
    assert Result()._repr_html_().count("<table>") == 2
