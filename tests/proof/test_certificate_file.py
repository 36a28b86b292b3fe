import hashlib
import json
import subprocess
import sys
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import cvxmono as cm
from tests.samples import BALLS, LOSSES, sample

SAVED = Path(__file__).parents[1] / "saved" / "certificate_v1.json"


def saved_data():
    """The data of the saved file, from whole numbers so that it is the same everywhere."""
    index = np.arange(24)
    X = pd.DataFrame({"size": index * 7 % 11, "cost in $": index * 5 % 13 * 100})
    return X, np.where(index * 7 % 11 + index % 4 > 6, "yes", "no")


def resigned(**changes):
    """The saved file with other content and a digest to match, as the format's description says to compute it."""
    document = json.loads(SAVED.read_text())
    content = {name: value for name, value in (document["certificate"] | changes).items() if value is not ...}
    digest = hashlib.sha256(json.dumps(content, sort_keys=True, separators=(",", ":")).encode()).hexdigest()
    return json.dumps(document | {"certificate": content, "sha256": digest})


def test_a_version_1_file_still_verifies():
    certificate = cm.Certificate.load(SAVED)
    certificate.verify(*saved_data())
    assert certificate.feature_names == ("size", "cost in $")
    assert certificate.objective.ball == cm.TV(0.05)
    cm.Certificate.from_json(resigned()).verify(*saved_data())


@pytest.mark.parametrize("name", ["groups", "moves"])
def test_a_version_2_file_still_verifies(name):
    certificate = cm.Certificate.load(SAVED.with_name(f"certificate_v2_{name}.json"))
    certificate.verify(*saved_data())
    assert certificate.bound_multipliers is None and certificate.offset is None
    assert certificate.binding.tolist() == [0] if name == "groups" else certificate.moves.flips.any()
    assert "bounds" in repr(certificate) and json.loads(certificate.to_json())["version"] == 2


@pytest.mark.parametrize(
    ("settings", "version"),
    [
        ({"bounds": (0, 1)}, 1),
        ({"penalty_scale": [0, 1]}, 2),
        ({"offset": np.ones(24)}, 3),
        ({"column_groups": [0, 0]}, 3),
    ],
)
def test_a_file_has_the_first_version_that_can_hold_its_program(settings, version):
    text = cm.Problem(*saved_data(), "hinge", l1=0.01, **settings).solve().certificate.to_json()
    assert json.loads(text)["version"] == version
    cm.Certificate.from_json(text).verify(*saved_data())


@pytest.mark.parametrize(("loss", "ball"), list(zip(LOSSES, cycle(BALLS))), ids=str)
@pytest.mark.parametrize(
    "settings",
    [{}, {"l1": 0.01, "bounds": (-0.5, None), "norm_bound": 2, "sample_weight": np.arange(80) % 3}],
    ids=["plain", "limits"],
)
def test_a_round_trip_is_exact(loss, ball, settings):
    X, y = sample(loss)
    loss = {"huber": cm.Huber(0.7), "quantile": cm.Quantile(0.8)}.get(loss, loss)
    certificate = cm.Problem(X, y, loss, ball, l2=0.01, penalty_scale=[1, 2, 3, 4], **settings).solve().certificate
    text = certificate.to_json()
    json.loads(text, parse_constant=pytest.fail)
    loaded = cm.Certificate.from_json(text)
    loaded.verify(X, y)
    assert_array_equal(loaded.weights, certificate.weights)
    assert (loaded.to_json(), repr(loaded)) == (text, repr(certificate))


@pytest.mark.parametrize(
    "labels", [np.array([False, True]), np.array([3, 7]), np.array(["né", "oui"]), np.array(["a", "b"], object)]
)
def test_labels_survive(labels):
    X, y = sample("logistic")
    y = labels[(y > 0).astype(int)]
    cm.Certificate.from_json(cm.RobustClassifier().fit(X, y).certificate_.to_json()).verify(X, y)


def test_the_certificate_of_a_failed_solve_can_be_saved():
    X, y = sample("absolute")
    with pytest.raises(cm.SolverError) as caught:
        cm.Problem(X, y, "absolute", cm.KL(0.1), l2=0.01).solve("native", max_iter=2)
    assert cm.Certificate.from_json(caught.value.best.to_json()).gap == caught.value.best.gap


def test_another_process_verifies_it_without_a_solver(tmp_path):
    X, y = sample("logistic")
    cm.RobustClassifier().fit(X, y).certificate_.save(tmp_path / "proof.json")
    np.savez(tmp_path / "data.npz", X=X, y=y)
    script = (
        "import sys, numpy, cvxmono; cvxmono.Certificate.load(sys.argv[1]).verify(**numpy.load(sys.argv[2]));"
        "assert 'cvxpy' not in sys.modules"
    )
    command = [sys.executable, "-c", script, tmp_path / "proof.json", tmp_path / "data.npz"]
    subprocess.run(command, check=True, cwd=Path(cm.__file__).parent.parent)


def test_every_truncation_is_refused():
    text = SAVED.read_text().strip()
    for length in range(0, len(text), 7):
        with pytest.raises(cm.CertificateError, match="truncated"):
            cm.Certificate.from_json(text[:length])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 4', "unknown version 4"),
        ('"version": 1,', "", "unknown version None"),
        ("cvxmono-certificate", "something", "not a certificate"),
        ('"radius": 0.05', '"radius": 0.06', "altered"),
        ("size", "age", "altered"),
    ],
)
def test_an_edited_file_is_refused(old, new, message):
    with pytest.raises(cm.CertificateError, match=message):
        cm.Certificate.from_json(SAVED.read_text().replace(old, new))


@pytest.mark.parametrize("text", ["[]", "3", b"\x80\x04\x95"])
def test_other_files_are_refused(text):
    with pytest.raises(cm.CertificateError, match="not"):
        cm.Certificate.from_json(text)


@pytest.mark.parametrize("value", [..., "text", [[1], [2, 3]], {}, -1.0], ids=repr)
@pytest.mark.parametrize(
    "field",
    sorted(
        {*cm.Certificate.__dataclass_fields__, "loss", "ball", "penalty", "classes"}
        - {"objective", "multipliers", "moves", "group_losses"}
    ),
)
def test_a_matching_digest_does_not_make_wrong_content_true(field, value):
    if value is ... and field not in json.loads(SAVED.read_text())["certificate"]:
        value = [1.0]  # it is absent already
    value = 9.0 if (field, value) == ("lower", -1.0) else value  # -1 is a true lower bound
    with pytest.raises(cm.CertificateError):
        cm.Certificate.from_json(resigned(**{field: value})).verify(*saved_data())


def test_an_unknown_part_names_the_remedy():
    with pytest.raises(cm.CertificateError, match="Import the module"):
        cm.Certificate.from_json(resigned(loss={"name": "own", "settings": {}}))


def test_a_failed_save_keeps_the_earlier_file(tmp_path):
    @dataclass(frozen=True)
    class Unnamed(cm.TV):
        pass

    path = tmp_path / "proof.json"
    path.write_text("earlier")
    with pytest.raises(cm.CertificateError, match="name"):
        cm.Problem(*sample("squared"), ball=Unnamed(0.1)).solve().certificate.save(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]
