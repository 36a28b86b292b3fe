"""The manual's monthly job loses nothing in a crash."""

import pickle
from pathlib import Path

import pytest

import cvxmono as cm
from tests.test_docs import ROOT, script_of


def test_a_crash_while_any_file_is_written_is_mended_by_running_the_month_again(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    script, page = script_of(ROOT / "docs" / "production.md"), {}
    exec(script[: script.index('for month in "january"')], page)
    page["monthly"]("january")
    files = [Path(name) for name in ("state.pickle", "served.pickle", "audit.json")]
    january = [path.read_bytes() for path in files]
    page["monthly"]("february")
    february, replace = cm.History.load("audit.json").table(), Path.replace

    for index, doomed in enumerate(files):
        for path, content in zip(files, january, strict=True):
            path.write_bytes(content)

        def crash(draft, target, doomed=doomed):
            if target.name == doomed.name:
                raise KeyboardInterrupt
            return replace(draft, target)

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(Path, "replace", crash)
            page["monthly"]("february")
        assert [path.read_bytes() for path in files[index:]] == january[index:] and not list(tmp_path.glob(".*"))
        page["monthly"]("february")
        assert cm.History.load("audit.json").table() == february
        assert pickle.loads(files[0].read_bytes()).n_samples_seen_ == 6000
