"""What the estimators give, and how they behave in a Python process."""

import ast
import os
import pickle
import re
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from conftest import ROOT
from numpy.testing import assert_allclose, assert_array_equal
from tensorlite import DataWarning, DNNClassifier, DNNRegressor, Error, _core

GOLDEN = Path(__file__).parent / "golden"


@pytest.fixture(scope="module")
def regressor(diamonds):
    return DNNRegressor().fit(diamonds[:400], "price")


def test_intervals_cover_their_share(regressor, diamonds):
    new = diamonds[400:]
    lower, upper = regressor.predict_interval(new, 0.8)
    assert 0.65 < np.mean((lower <= new["price"]) & (new["price"] <= upper)) < 0.95
    assert regressor.score(new, new["price"]) > 0.9
    assert "compute" in regressor.report_


def test_explanations_sum_to_the_prediction(regressor, diamonds):
    why = regressor.explain(diamonds[:5])
    assert why.columns == list(diamonds.columns.drop("price"))
    assert_allclose(why.base + why.because.sum(1), regressor.predict(diamonds[:5]), rtol=1e-5)


def test_several_targets_and_quantiles(diamonds):
    targets = diamonds[["price", "carat"]]
    model = DNNRegressor(loss="quantile", steps=300).fit(diamonds[["x", "clarity"]], targets)
    assert model.predict(diamonds).shape == (len(diamonds), 6)
    assert model.score(diamonds, targets) > 0.8


def test_weights_steer_the_model():
    x, y = np.random.default_rng(0).random((200, 1)), np.arange(200) % 2
    heavy = DNNRegressor(steps=200).fit(x, y, sample_weight=1 + 8 * y)
    assert 0.8 < heavy.predict(x).mean() < 0.97
    assert DNNClassifier(steps=50, class_weight={0: 50}).fit(x, y).predict(x).max() == 0
    # A class without any weight keeps its column.
    model = DNNClassifier(steps=100).fit(x, np.arange(200) % 3, np.arange(200) % 3 != 1)
    assert_allclose(model.predict_proba(x).mean(0), [0.5, 0, 0.5], atol=0.1)


def test_pickles(regressor, diamonds):
    copy = pickle.loads(pickle.dumps(regressor))
    assert_array_equal(copy.predict_interval(diamonds), regressor.predict_interval(diamonds))
    state = regressor.__getstate__() | {"_version": 2}
    with pytest.raises(Error, match="newer version 2"):
        DNNRegressor().__setstate__(state)


def test_a_pickle_of_version_1_opens():
    model = pickle.loads((GOLDEN / "classifier-v1.pickle").read_bytes())
    assert model.predict([[-1.0], [1.0]]).tolist() == ["low", "high"]
    assert model.get_params()["hidden_units"] == (4,)


def test_other_threads_run_and_ctrl_c_stops_a_fit(regressor, diamonds):
    model = pickle.loads(pickle.dumps(regressor)).set_params(steps=10**9, threads=1)
    # The timer's thread needs the interpreter's lock to send it.
    timer = threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT))
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        model.fit(diamonds, "price")
    signal.signal(signal.SIGINT, before)
    assert_array_equal(model.predict(diamonds), regressor.predict(diamonds))


def test_a_stream_that_can_be_read_once_is_scored(regressor, diamonds):
    stream = pa.Table.from_pandas(diamonds).to_reader()
    assert regressor.score(stream, "price") == regressor.score(diamonds, "price")


def test_python_exits_while_a_daemon_thread_trains():
    script = """
import threading, time, numpy, tensorlite
x = numpy.random.rand(50, 2)
model = tensorlite.DNNRegressor(steps=10**9, threads=1)
threading.Thread(target=model.fit, args=(x, x[:, 0]), daemon=True).start()
time.sleep(0.5)
"""
    assert subprocess.run([sys.executable, "-c", script], timeout=60).returncode == 0


def test_a_progress_bar_only_when_asked(diamonds, capfd):
    DNNRegressor(steps=20).fit(diamonds, "price")
    assert capfd.readouterr() == ("", "")
    DNNRegressor(steps=20, verbose=True).fit(diamonds, "price")
    assert "100%|" in capfd.readouterr().err


@pytest.mark.filterwarnings("error")
def test_a_warning_can_be_made_an_error(regressor, diamonds):
    with pytest.raises(DataWarning, match="'cut'"):
        regressor.predict(diamonds.assign(cut="Unheard of"))


def test_the_stub_names_what_the_module_has():
    def names(body):
        nodes = [
            n.targets[0] if isinstance(n, ast.Assign) else getattr(n, "target", n) for n in body
        ]
        return {getattr(node, "name", getattr(node, "id", "_")) for node in nodes}

    def public(names):
        return {name for name in names if not name.startswith("_")}

    stub = ast.parse((ROOT / "python/tensorlite/_core.pyi").read_text())
    assert public(names(stub.body)) == public(vars(_core))
    for node in stub.body:
        if isinstance(node, ast.ClassDef):
            own = getattr(_core, node.name)
            assert public(names(node.body)) == public(getattr(own, "__members__", vars(own)))


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_the_manual(page, tmp_path):
    blocks = re.findall(r"^```python\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)
    (tmp_path / "data").mkdir()
    lines = (ROOT / "data/diamonds.csv").read_text().splitlines(keepends=True)
    (tmp_path / "data/diamonds.csv").write_text("".join(lines[::200]))
    assert "tensorlite" in "".join(blocks)
    subprocess.run([sys.executable, "-c", "".join(blocks)], cwd=tmp_path, check=True)
