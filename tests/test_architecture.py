"""Imports go one way, in the order of docs/architecture.md, and optional packages stay optional."""

import ast
import re
import subprocess
import sys
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

import cvxmono as cm

ROOT = Path(__file__).parents[1]
FILES = {".".join(path.relative_to(ROOT).with_suffix("").parts): path for path in (ROOT / "cvxmono").rglob("*.py")}
TABLE = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8").split("## Layers")[1].split("\n## ")[0]
LAYERS = [name for cell in re.findall(r"^\| (`.*?) \|", TABLE, re.MULTILINE) for name in re.findall(r"\w+", cell)]


def imports(module):
    """The package's files that a module imports, at its top or inside a function."""
    for node in ast.walk(ast.parse(FILES[module].read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                source = alias.name
                if isinstance(node, ast.ImportFrom):
                    source = resolve_name("." * node.level + (node.module or ""), module.rpartition(".")[0])
                readings = f"{source}.{alias.name}", f"{source}.{alias.name}.__init__", source, f"{source}.__init__"
                yield from [name for name in readings if name in FILES][:1]


def layer(module):
    return module.split(".")[1]


def test_the_table_lists_each_module_once():
    assert sorted(LAYERS) == sorted(set(map(layer, FILES)))


def test_imports_go_one_way():
    graph = {module: set(imports(module)) for module in FILES}
    assert {"cvxmono.solvers.conic", "cvxmono.program.balls.__init__", "cvxmono.solvers.search"} <= graph[
        "cvxmono.problem"
    ]
    edges = [(module, other) for module in graph for other in graph[module]]
    assert [edge for edge in edges if LAYERS.index(layer(edge[1])) > LAYERS.index(layer(edge[0]))] == []
    TopologicalSorter(graph).prepare()  # raises on a cycle


@pytest.mark.parametrize("module", ["balls", "estimators", "gate", "losses", "papers", "proof"])
def test_the_top_level_has_every_exported_name(module):
    assert set(getattr(cm, module).__all__) <= set(cm.__all__)


def output_of(script):
    result = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_importing_the_package_loads_no_solver_and_no_extra():
    loaded = set(output_of("import sys; from cvxmono import *; print(*sys.modules)").split())
    assert "cvxmono.plots" in loaded
    assert not loaded & {"cvxpy", "ecos", "clarabel", "matplotlib", "dask", "distributed"}


def test_it_works_without_ecos_and_the_extras():
    script = """
import pickle, sys
from importlib.machinery import PathFinder

class Finder(PathFinder):
    @classmethod
    def find_spec(cls, name, path=None, target=None):
        absent = name in ("ecos", "pandas", "matplotlib", "dask", "distributed")
        return None if absent else super().find_spec(name, path, target)

sys.meta_path[sys.meta_path.index(PathFinder)] = Finder
import numpy as np
from sklearn.linear_model import Ridge
import cvxmono as cm

X = np.random.default_rng(0).normal(size=(400, 3))
y = X.sum(axis=1) + X[:, 0] ** 2
for base in None, Ridge():
    model = pickle.loads(pickle.dumps(cm.MonotoneRegressor(base).fit(X[:200], y[:200])))
    print(model.partial_fit(X[200:], y[200:]).status(), model.history_.table())
problem = cm.Problem(X, y, "absolute", cm.TV(0.01))
for solver in "auto", "CLARABEL":
    print(problem.solve(solver).certificate)
cm.learn_finite([[1, 1], [0, 0.5]], [0, 1] * 200).verify()
print(cm.curves.risk_curve(Ridge(), cm.curves.Population(X, y), [10, 20], runs=2))

draw = cm.plots.MixtureDisplay([[1, 0]]).plot
for attempt in lambda: problem.solve("ECOS"), draw, lambda: cm.TableEncoder().fit(y):
    try:
        attempt()
    except (cm.CvxmonoError, ImportError) as error:
        print(error)
"""
    output = output_of(script)
    assert output.count("lower <= optimum <= upper") == 2
    for message in "'ECOS' is not installed", "pip install matplotlib", "takes a DataFrame":
        assert message in output
