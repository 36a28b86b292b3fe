"""`python -m cvxmono`."""

import re
import subprocess
import sys

import pytest


@pytest.fixture(scope="module")
def output():
    result = subprocess.run([sys.executable, "-m", "cvxmono"], capture_output=True, text=True, check=True)
    assert not result.stderr
    return result.stdout


def test_the_demo_fits_one_screen(output):
    lines = output.splitlines()
    assert len(lines) <= 30
    assert max(map(len, lines)) <= 90


def test_the_robust_model_is_certified(output):
    lower, upper = map(float, re.search(r"(\S+) <= optimum <= (\S+)", output).groups())
    assert 0 <= upper - lower < 1e-6


def test_each_verdict_of_the_finite_class_follows_from_its_line(output):
    decisions = re.findall(r"(\S+) +(\S+) +(rejected|promoted) +\S+ +(.+)", output)
    assert {verdict for _, _, verdict, _ in decisions} == {"rejected", "promoted"}
    for value, margin, verdict, mixture in decisions:
        assert (float(value) + float(margin) <= 0) == (verdict == "promoted")
        assert sum(abs(float(share)) for share in mixture.split()[::2]) == pytest.approx(1, abs=0.02)


def test_only_plain_refitting_rises(output):
    risks = re.findall(r"^\d+ +(0\.\d+) +(0\.\d+)", output, re.MULTILINE)
    served, refitted = (list(map(float, column)) for column in zip(*risks, strict=True))
    assert served == sorted(served, reverse=True) and served[-1] < served[0]
    assert refitted != sorted(refitted, reverse=True)
