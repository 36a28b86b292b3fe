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


@pytest.mark.parametrize("page", [page for page in (README, *PAGES) if script_of(page).strip()], ids=lambda p: p.stem)
def test_a_page_runs(page, tmp_path):
    result = run(page, tmp_path)
    assert result.returncode == 0, result.stderr


def test_a_broken_block_is_reported_at_its_line(tmp_path):
    page = tmp_path / "broken.md"
    page.write_text("Text\n```python\nzero = 0\n```\n```sh\nls -l\n```\n```python\n1 / zero\n```\n")
    assert re.search(r"line 9\b.*ZeroDivisionError", run(page, tmp_path).stderr, re.DOTALL)


def test_the_readme_links_every_page_and_nothing_missing():
    linked = {ROOT / target for target in re.findall(r"\]\(([^)#:]+)[)#]", README.read_text(encoding="utf-8"))}
    assert set(PAGES) - linked == {ROOT / "docs" / "index.md"}
    assert [path for path in linked if not path.exists()] == []


def test_the_api_page_lists_each_public_name_once():
    public = [name for name in cm.__all__ if name not in ("__version__", "curves", "plots")]
    public += [f"{module}.{name}" for module in ("curves", "plots") for name in getattr(cm, module).__all__]
    listed = re.findall(r"^::: cvxmono\.(.+)$", (ROOT / "docs" / "api.md").read_text(encoding="utf-8"), re.MULTILINE)
    assert sorted(listed) == sorted(public)


def test_the_changelog_starts_with_this_release():
    assert re.findall(r"^## (.+)$", (ROOT / "docs" / "changelog.md").read_text(), re.MULTILINE)[0] == cm.__version__
