"""The README and the manual: their code runs, and they leave nothing out."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import cvxmono as cm

ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"
PAGES = sorted((ROOT / "docs").glob("*.md"))
# On these pages the text blocks, taken together, are all that the code prints.
WITH_OUTPUT = README, ROOT / "docs" / "getting-started.md"
PARTS = ["Guide", "Reference", "How it works"]
INEXACT = re.compile(r"(-?\d+\.\d+|(?<=about )\d+)")


def script_of(page):
    """The page's Python blocks, on their own line numbers, so that a traceback points into the page."""
    lines, inside = [], False
    for line in page.read_text(encoding="utf-8").splitlines():
        lines.append(line if inside and line != "```" else "")
        inside = line == "```python" or (inside and line != "```")
    return "\n".join(lines)


def run(page, folder):
    # A process of its own keeps a page's losses and balls out of the registries that other tests read.
    script = folder / f"page_{page.stem}.py"
    script.write_text(script_of(page), encoding="utf-8")
    environment = os.environ | {"PYTHONPATH": str(ROOT), "MPLBACKEND": "Agg"}
    command = [sys.executable, "-W", "error::UserWarning", "-W", "error::RuntimeWarning", script]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


def agree(shown, printed):
    """Whether two texts are the same, but for spacing and the last digits of their decimals and estimates."""
    shown, printed = (INEXACT.split(re.sub(r"(?<=\d),(?=\d)", "", text)) for text in (shown, printed))
    if [words.split() for words in shown[::2]] != [words.split() for words in printed[::2]]:
        return False
    for expected, found in zip(shown[1::2], printed[1::2], strict=True):
        last_digit = 10.0 ** -len(expected.partition(".")[2])
        if float(found) != pytest.approx(float(expected), rel=0.01, abs=1.5 * last_digit):
            return False
    return True


def parts_in_nav():
    nav = (ROOT / "mkdocs.yml").read_text(encoding="utf-8")
    parts = re.findall(r"^  - (.+):\n((?: {6}- .+\n)+)", nav, re.MULTILINE)
    return {part: re.findall(r"[\w-]+\.md", pages) for part, pages in parts}


@pytest.mark.parametrize("page", [page for page in (README, *PAGES) if script_of(page).strip()], ids=lambda p: p.stem)
def test_a_page_runs_and_prints_what_it_shows(page, tmp_path):
    result = run(page, tmp_path)
    assert result.returncode == 0, result.stderr
    if page in WITH_OUTPUT:
        blocks = re.findall(r"^```text\n(.*?)^```$", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)
        assert agree("".join(blocks), result.stdout), result.stdout


def test_only_spacing_and_last_digits_may_differ_from_what_is_shown():
    shown = "Row 500 won with -0.32"
    assert agree(shown, "Row  500 won with -0.33\n")
    for printed in "Row 501 won with -0.32", "Row 500 lost with -0.32", "Row 500 won with -0.35", shown + " 1.0", "":
        assert not agree(shown, printed)
    assert not agree(shown, "Row 500 won with 0.32")
    assert agree("about 1,127 rows", "about 1,128 rows") and not agree("about 1,127 rows", "about 1,226 rows")


def test_a_broken_block_is_reported_at_its_line(tmp_path):
    page = tmp_path / "broken.md"
    page.write_text("Text\n```python\nzero = 0\n```\n```sh\nls -l\n```\n```python\n1 / zero\n```\n")
    assert re.search(r"line 9\b.*ZeroDivisionError", run(page, tmp_path).stderr, re.DOTALL)


def test_the_readme_links_every_page_and_nothing_missing():
    linked = {ROOT / target for target in re.findall(r"\]\(([^)#:]+)[)#]", README.read_text(encoding="utf-8"))}
    assert set(PAGES) <= linked
    assert [path for path in linked if not path.exists()] == []


def test_each_page_is_in_one_of_three_parts():
    parts = parts_in_nav()
    assert list(parts) == PARTS
    listed = [name for names in parts.values() for name in names]
    assert sorted([*listed, "index.md"]) == sorted(page.name for page in PAGES)


@pytest.mark.parametrize("page", [README, ROOT / "docs" / "index.md"], ids=lambda page: page.stem)
def test_a_table_of_contents_has_the_parts_of_the_site(page):
    rows = re.findall(r"^\| \*\*(.+?)\*\*(.+)$", page.read_text(encoding="utf-8"), re.MULTILINE)
    assert {part: re.findall(r"[\w-]+\.md", links) for part, links in rows} == parts_in_nav()


def test_the_guide_stays_short():
    texts = [(ROOT / "docs" / name).read_text(encoding="utf-8") for name in parts_in_nav()["Guide"]]
    words = [word for text in texts for word in text.split() if re.search(r"\w", word)]
    assert len(words) <= 10_000


def test_the_api_page_lists_each_public_name_once():
    public = [name for name in cm.__all__ if name not in ("__version__", "curves", "plots")]
    public += [f"{module}.{name}" for module in ("curves", "plots") for name in getattr(cm, module).__all__]
    listed = re.findall(r"^::: cvxmono\.(.+)$", (ROOT / "docs" / "api.md").read_text(encoding="utf-8"), re.MULTILINE)
    assert sorted(listed) == sorted(public)


def test_the_changelog_starts_with_this_release():
    assert re.findall(r"^## (.+)$", (ROOT / "docs" / "changelog.md").read_text(), re.MULTILINE)[0] == cm.__version__
