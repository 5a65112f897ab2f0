"""The two estimators."""

import re
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.exceptions import DataConversionWarning
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils.multiclass import check_classification_targets

from . import _core, _tables
from ._base import DataWarning, Estimator, Explanation, Numbers, assign, read, warn
from ._core import Error

__all__ = ["DNNClassifier", "DNNRegressor", "DataWarning", "Explanation", "Interval"]

Optimizer = Literal["adamw", "adam", "sgd", "adagrad", "rmsprop"]

_PARAMETERS = """
    hidden_units : list of int
        The widths of the largest network.
    dropout : float
        With 0, the run still gives some of its networks a dropout.
    epochs, steps : int or None
        With either, one network trains exactly that long. With neither, the run chooses its length
        and blends the networks, trees and linear model that do best on held-out rows.
    batch_size : int or None
    learning_rate : float or None
    optimizer : {"adamw", "adam", "sgd", "adagrad", "rmsprop"}
    categorical, text : list of str
        Columns to take as categories and as free text, whatever they look like.
    ignore, keep : list of str
        Columns not to learn from, and columns to learn from though they look like identifiers.
    split_by_time, split_by_group : str or None
        A column by which the run holds out its latest rows, or whole groups.
    random_state : int, RandomState or None
        The same number gives the same model on any number of threads.
    strategy : {"auto", "single", "mirrored"}
    devices : list of str
        Such as ["cuda:0"]. By default the strategy chooses.
    threads : int
        The most threads to use. 0 means every core.
    verbose : bool
        Shows a progress bar.
"""


class Interval(NamedTuple):
    lower: Numbers
    upper: Numbers


def _by_row(values: Numbers, columns: int) -> Numbers:
    return values if columns == 1 else values.reshape(-1, columns)


class DNNRegressor(RegressorMixin, Estimator[_core.Regressor]):  # type: ignore[misc]
    __doc__ = f"""Predicts one or several numbers from a table's columns.

    Parameters
    ----------{_PARAMETERS}\
    loss : {{"mse", "mae", "huber", "quantile", "poisson", "tweedie"}}
    quantiles : list of float
        For that loss. `predict` gives a column for each.
    huber_delta : float or None
    exposure : str or None
        With "poisson" or "tweedie", a column to which the prediction is in proportion.
    tweedie_power : float
    """
    _kind = _core.Regressor

    def __init__(
        self,
        *,
        hidden_units: Sequence[int] = (128, 128),
        dropout: float = 0.0,
        epochs: int | None = None,
        steps: int | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        optimizer: Optimizer = "adamw",
        categorical: Sequence[str] = (),
        text: Sequence[str] = (),
        ignore: Sequence[str] = (),
        keep: Sequence[str] = (),
        split_by_time: str | None = None,
        split_by_group: str | None = None,
        random_state: int | np.random.RandomState | None = 0,
        strategy: Literal["auto", "single", "mirrored"] = "auto",
        devices: Sequence[str] = (),
        threads: int = 0,
        verbose: bool = False,
        loss: Literal["mse", "mae", "huber", "quantile", "poisson", "tweedie"] = "mse",
        quantiles: Sequence[float] = (0.1, 0.5, 0.9),
        huber_delta: float | None = None,
        exposure: str | None = None,
        tweedie_power: float = 1.5,
    ) -> None:
        self._keep_parameters(locals())

    def _describe(
        self, targets: _tables.Columns, model: _core.ModelOptions, file: _core.ReadOptions
    ) -> dict[str, object]:
        if self.loss not in _core.Loss.__members__:
            raise Error(f"there is no loss {self.loss!r}. Use one of {[*_core.Loss.__members__]}.")
        assign(
            model,
            loss=_core.Loss[self.loss],
            quantiles=self.quantiles,
            huber_delta=self.huber_delta,
            exposure_column=self.exposure or "",
            tweedie_power=self.tweedie_power,
        )
        file.numeric = list(targets)
        return {}

    def predict(self, X: Any) -> Numbers:
        """A number for each row, or a column for each target and quantile if there are several."""
        return _by_row(self._outputs(X), len(self._model.output_names()))

    def predict_interval(self, X: Any, level: float = 0.9) -> Interval:
        """Bounds that hold the target in about `level` of the rows that are like training's."""
        bounds = self._fitted().interval(self._rows(X), level, self._threads(), warn)
        return Interval(*(_by_row(bound, len(self._model.targets())) for bound in bounds))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², which for the quantile loss is that of the quantile nearest the median."""
        predicted, targets, weights = self._scored(X, y, sample_weight)
        actual = np.column_stack([np.asarray(values, dtype=np.float64) for values in targets])
        if len(quantiles := self._model.quantiles()) > 1:
            predicted = predicted[:, np.abs(np.array(quantiles) - 0.5).argmin() :: len(quantiles)]
        return float(r2_score(actual, predicted, sample_weight=weights))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


class DNNClassifier(ClassifierMixin, Estimator[_core.Classifier]):  # type: ignore[misc]
    __doc__ = f"""Predicts which class a row of a table has.

    Parameters
    ----------{_PARAMETERS}\
    class_weight : dict, "balanced" or None
        A heavier class is learnt with more care and predicted more readily. The probabilities
        remain those of the rows as they are.
    threshold : float or None
        The probability from which the second of two classes is predicted.
    """
    _kind = _core.Classifier
    classes_: NDArray[Any]
    _texts: list[str]  # What the model calls each of them.

    def __init__(
        self,
        *,
        hidden_units: Sequence[int] = (128, 128),
        dropout: float = 0.0,
        epochs: int | None = None,
        steps: int | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        optimizer: Optimizer = "adamw",
        categorical: Sequence[str] = (),
        text: Sequence[str] = (),
        ignore: Sequence[str] = (),
        keep: Sequence[str] = (),
        split_by_time: str | None = None,
        split_by_group: str | None = None,
        random_state: int | np.random.RandomState | None = 0,
        strategy: Literal["auto", "single", "mirrored"] = "auto",
        devices: Sequence[str] = (),
        threads: int = 0,
        verbose: bool = False,
        class_weight: Mapping[Any, float] | Literal["balanced"] | None = None,
        threshold: float | None = None,
    ) -> None:
        self._keep_parameters(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> "DNNClassifier":
        if getattr(y, "shape", ())[1:] == (1,):
            message = "A column-vector y was passed when a 1d array was expected."
            warnings.warn(message, DataConversionWarning, stacklevel=2)
        return super().fit(X, y, sample_weight)

    def _describe(
        self, targets: _tables.Columns, model: _core.ModelOptions, file: _core.ReadOptions
    ) -> dict[str, object]:
        if len(targets) != 1:
            raise Error(f"y has {len(targets)} columns. A classifier takes one.")
        ((name, values),) = targets.items()
        if pa.types.is_temporal(values.type):
            raise Error(f"the classes of {name!r} are dates or times. Give them as strings.")
        known = np.asarray(values.drop_null())
        check_classification_targets(known)
        classes = np.unique(known)
        texts = read(pa.table({name: _tables.column(classes, name)}), _core.ReadOptions()).texts(
            name
        )
        if len(set(texts)) < len(texts):
            raise Error(
                f"the classes of {name!r} are too long to tell apart. Give them as strings."
            )
        assign(model, threshold=self.threshold)
        if isinstance(self.class_weight, Mapping):
            text_of = dict(zip(classes.tolist(), texts, strict=True))
            # A fold may lack a class. Where a class lacks a weight too, it is more likely a typo.
            is_whole = text_of.keys() <= self.class_weight.keys()
            weights = {
                text_of.get(label, str(label)): weight
                for label, weight in self.class_weight.items()
                if label in text_of or not is_whole
            }
            assign(model, class_weights=weights)
        elif isinstance(self.class_weight, str) and self.class_weight == "balanced":
            model.balance_classes = True
        elif self.class_weight is not None:
            raise TypeError(f"class_weight is {self.class_weight!r}. Give a dict or 'balanced'.")
        return {"classes_": classes, "_texts": texts}

    def _attributes_of_loaded(self) -> dict[str, object]:
        texts = self._model.classes()
        classes: NDArray[Any] = np.array(texts, dtype=object)
        if [text.lower() for text in texts] == ["false", "true"]:
            classes = np.array([False, True])
        elif all(re.fullmatch(r"(0|-?[1-9]\d{0,14})(\.0)?", text) for text in texts):
            numbers = np.array([int(float(text)) for text in texts])
            classes = numbers if len(set(numbers)) == len(texts) else classes
        order = np.argsort(classes)
        return {"classes_": classes[order], "_texts": [texts[at] for at in order]}

    def _places(self) -> NDArray[np.intp]:
        """Where the model's classes are in `classes_`, which NumPy may have sorted otherwise."""
        place_of = {text: place for place, text in enumerate(self._texts)}
        return np.array([place_of[text] for text in self._model.classes()])

    def _probabilities(self, X: Any) -> Numbers:
        return self._outputs(X).reshape(-1, len(self.classes_))

    def predict_proba(self, X: Any) -> Numbers:
        """For each row, the probability of each of `classes_`."""
        return self._probabilities(X)[:, np.argsort(self._places())]

    def predict(self, X: Any) -> NDArray[Any]:
        """Each row's likeliest class, unless there are class weights or a threshold."""
        chosen = self._fitted().decide(self._probabilities(X))
        return self.classes_[self._places()[chosen]]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the rows whose class is predicted."""
        predicted, (actual, *_), weights = self._scored(X, y, sample_weight)
        return float(accuracy_score(np.asarray(actual), predicted, sample_weight=weights))
