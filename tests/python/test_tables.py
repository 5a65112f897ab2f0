"""What fit and predict take, and what they refuse."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from sklearn.exceptions import NotFittedError
from tensorlite import DataWarning, DNNClassifier, DNNRegressor, Error


@pytest.fixture(scope="module")
def shops():
    random = np.random.default_rng(0)
    rows = 300
    frame = pd.DataFrame(
        {
            "area": random.integers(20, 200, rows).astype(float),
            "town": random.choice(["Oslo", "Genève", "007"], rows),
            "opened": pd.Timestamp("2020-01-01") + pd.to_timedelta(random.permutation(rows), "D"),
            "corner": random.random(rows) > 0.5,
        },
        index=random.permutation(rows),
    )
    frame["rent"] = frame["area"] * 10 + (frame["town"] == "Oslo") * 500
    for step, name in ((17, "area"), (19, "town"), (23, "opened")):
        frame.loc[frame.index[::step], name] = None
    return frame


def weights(model, folder):
    model.save(folder)
    return (folder / "model.safetensors").read_bytes()


@pytest.mark.parametrize("target", ["price", "cut", "is_large"])
@pytest.mark.parametrize("steps", [None, 50])
def test_the_command_trains_the_same_weights(diamonds, command, tmp_path, target, steps):
    frame = diamonds.assign(is_large=(diamonds["table"] > 57).astype(int))
    frame.to_csv(tmp_path / "rows.csv", index=False)
    flags = ["--test-fraction", 0, "--seed", 3, *(["--steps", steps] if steps else [])]
    command(
        "train", tmp_path / "rows.csv", "--target", target, "--model-dir", tmp_path / "a", *flags
    )
    kind = DNNRegressor if target == "price" else DNNClassifier
    model = kind(random_state=3, steps=steps).fit(frame.drop(columns=target), frame[target])
    assert weights(model, tmp_path / "b") == (tmp_path / "a/model.safetensors").read_bytes()

    printed = io.StringIO(command("predict", tmp_path / "b", tmp_path / "rows.csv"))
    predicted = pd.read_csv(printed, float_precision="round_trip")["prediction"]
    assert_array_equal(model.predict(frame), predicted)
    assert_array_equal(kind.load(tmp_path / "a").predict(frame), predicted)


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        lambda frame: pa.Table.from_pandas(frame, preserve_index=False),
        lambda frame: frame.astype({"town": "category"}),
        lambda frame: frame.astype({"town": object}).reset_index(drop=True),
        lambda frame: frame.convert_dtypes(),
        lambda frame: pl.from_pandas(frame).cast({"town": pl.Categorical}),
    ],
)
def test_every_kind_of_table_gives_the_same_model(shops, tmp_path, convert):
    expected = DNNRegressor(steps=30).fit(shops.drop(columns="rent"), shops["rent"])
    table = convert(shops)
    model = DNNRegressor(steps=30).fit(table, "rent")
    assert weights(model, tmp_path / "a") == weights(expected, tmp_path / "b")
    assert_array_equal(model.predict(table), expected.predict(shops))
    assert model.explain(shops[1:2]).columns == ["area", "town", "opened", "corner"]


def test_arrays_go_by_position_and_tables_by_name(shops):
    inputs = shops[["area", "town"]].astype({"town": object})
    model = DNNRegressor(steps=30).fit(inputs, shops["rent"])
    expected = model.predict(inputs)
    assert_array_equal(model.predict(inputs.to_numpy()), expected)
    assert_array_equal(model.predict(inputs.to_numpy().tolist()), expected)
    extra = inputs[["town", "area"]].assign(notes=[[1, "a"]] * len(inputs))
    assert_array_equal(model.predict(extra), expected)
    unnamed = DNNRegressor(steps=30).fit(inputs.to_numpy(), shops["rent"].to_numpy())
    assert_array_equal(unnamed.predict(inputs), expected)
    assert model.predict(inputs[:0]).shape == (0,)


def test_a_masked_cell_is_missing(shops):
    area = shops[["area"]].to_numpy()
    model = DNNRegressor(steps=30).fit(area, shops["rent"])
    masked = np.ma.array(np.nan_to_num(area), mask=np.isnan(area))
    assert_array_equal(model.predict(masked), model.predict(area))


def test_the_target_is_never_an_input(shops):
    model = DNNRegressor(steps=5).fit(shops, shops["rent"])
    assert "rent" not in model.feature_names_in_
    with pytest.raises(Error, match="X has a column 'rent', and y has that name but other values"):
        model.fit(shops, np.log(shops["rent"]))


@pytest.mark.parametrize(
    "labels",
    [[False, True], [10, 9, -1], ["10", "9", "b"], [2.0, 1.0], ["a", "A", " a"]],
)
def test_classes_come_back_as_they_were_given(labels):
    x = np.arange(120) % len(labels)
    y = np.array(labels)[x]
    model = DNNClassifier(steps=200, categorical=["column_1"]).fit(x[:, None], y)
    assert_array_equal(model.classes_, sorted(labels))
    assert_array_equal(model.predict(x[:, None]), y)
    assert_array_equal(model.classes_[model.predict_proba(x[:, None]).argmax(1)], y)


@pytest.mark.parametrize("labels", [["a", "b", None], [1, 2, None], [True, False, None]])
def test_rows_without_a_target_are_skipped(labels):
    with pytest.warns(DataWarning, match="20") as caught:
        model = DNNClassifier(steps=5).fit(np.random.rand(60, 2), labels * 20)
    assert caught[0].filename == __file__
    assert list(model.classes_) == sorted(labels[:2])


@pytest.mark.parametrize(
    "give",
    [
        lambda x, y: (pd.DataFrame({"x": x, "y": pd.Categorical(y)}), "y"),
        lambda x, y: (pl.DataFrame({"x": x, "y": pl.Series(y, dtype=pl.Categorical)}), "y"),
        lambda x, y: (pl.DataFrame({"x": x}), pl.Series(y)),
        lambda x, y: ({"x": x}, pa.array(y).dictionary_encode()),
        lambda x, y: (x[:, None], pd.Series(y, dtype="string")),
        lambda x, y: (x[:, None], [each or np.nan for each in y]),
        lambda x, y: (x[:, None], [each or "" for each in y]),
        lambda x, y: (x[:, None], np.ma.masked_equal([each or "hidden" for each in y], "hidden")),
    ],
)
def test_a_missing_target_is_no_class_however_it_is_held(give):
    x = np.linspace(-1, 1, 90)
    inputs, y = give(x, [None if at % 3 else "ab"[int(each > 0)] for at, each in enumerate(x)])
    with pytest.warns(DataWarning, match="60"):
        model = DNNClassifier(steps=100).fit(inputs, y)
    assert list(model.classes_) == ["a", "b"]
    with pytest.warns(DataWarning, match="60 rows have no target"):
        assert model.score(inputs, y) > 0.9


@pytest.mark.parametrize("labels", [[2019, 2020], [("a", "mean"), ("a", "max")], ["", "b"]])
def test_labels_that_are_no_strings_are_names_too(labels):
    frame = pd.DataFrame(np.random.default_rng(0).random((50, 2)), columns=labels)
    model = DNNRegressor(steps=20).fit(frame, frame.iloc[:, 0].to_numpy())
    reordered = frame if "" in labels else frame.iloc[:, ::-1]
    assert_array_equal(model.predict(reordered), model.predict(frame.to_numpy()))


def test_the_other_dtypes_of_pandas(shops):
    area = shops["area"].fillna(50)
    frame = pd.DataFrame(
        {
            "bin": pd.cut(area, 3),
            "month": shops["opened"].dt.to_period("M"),
            "sparse": area.astype("Sparse[float]"),
            "mixed": [1, "a"] * 150,
        }
    )
    hours = pd.to_timedelta(area, "h")
    model = DNNRegressor(steps=200, ignore=["mixed"]).fit(frame, hours)
    assert model.explain(frame[1:]).columns == ["bin", "month", "sparse"]
    assert model.score(frame, hours) > 0.9
    assert 0.9 < model.predict(frame).mean() / (3600 * area.mean()) < 1.1


def test_errors_name_their_cause(shops):
    with pytest.raises(NotFittedError, match="DNNRegressor instance is not fitted"):
        DNNRegressor().predict(shops)
    model = DNNRegressor(steps=5).fit(shops, "rent")
    with pytest.raises(Error, match="'town'"):
        model.predict(shops.drop(columns="town"))
    with pytest.raises(Error, match="'area'.*'large'|'large'.*'area'"):
        model.predict(shops.assign(area="large"))
    with pytest.raises(TypeError, match="column 'area' cannot be read"):
        model.fit(shops.assign(area=[1, "a"] * 150), "rent")
    with pytest.raises(Error, match="'area'"):
        model.fit(shops.assign(area=[[1, 2]] * 300), "rent")
    with pytest.raises(Error, match="'town'"):
        model.fit(shops, "town")
    with pytest.raises(Error, match="X has 300 rows and y has 3"):
        model.fit(shops, [1, 2, 3])
    with pytest.raises(TypeError, match="'shops.csv' is no table. Read the file first"):
        model.fit("shops.csv", "rent")
    with pytest.raises(TypeError, match="steps cannot be 'many'"):
        DNNRegressor(steps="many").fit(shops, "rent")
    with pytest.raises(Error, match="there is no loss 'l2'"):
        DNNRegressor(loss="l2").fit(shops, "rent")
    with pytest.raises(Error, match="too long to tell apart"):
        DNNClassifier().fit(shops, [2**62, 2**62 + 1] * 150)
