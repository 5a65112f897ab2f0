"""What the regressor and the classifier share."""

import inspect
import os
import tempfile
import warnings
from collections.abc import Iterable
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import check_is_fitted
from tqdm.auto import tqdm

from . import _core, _tables
from ._core import Error

if TYPE_CHECKING:
    from typing_extensions import Self

Numbers: TypeAlias = NDArray[np.float64]
Model = TypeVar("Model", _core.Regressor, _core.Classifier)

PICKLE_VERSION = 1
BAR = "{percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"


class DataWarning(UserWarning):
    """Something about the rows that may make a model or a prediction worse than it seems."""


class Explanation(NamedTuple):
    """In each row, `base` and `because` sum to the prediction, or to a classifier's log odds."""

    columns: list[str]
    base: Numbers  # [rows]
    because: Numbers  # [rows, columns]


def warn(message: str) -> None:
    """Warns at the user's own line."""
    level, frame = 1, inspect.currentframe()
    while frame and frame.f_globals.get("__package__") == __package__:
        level, frame = level + 1, frame.f_back
    warnings.warn(message, DataWarning, stacklevel=level)


def read(table: Any, options: _core.ReadOptions) -> _core.Table:
    return _core.from_arrow(table.__arrow_c_stream__(), options, warn)


def listed(names: str | Iterable[object] | None) -> list[str]:
    return [names] if isinstance(names, str) else [] if names is None else [*map(str, names)]


def assign(options: object, **settings: object) -> None:
    for name, value in settings.items():
        try:
            setattr(options, name, value)
        except TypeError:
            raise TypeError(
                f"{name} cannot be {value!r}. The class's help lists its type."
            ) from None


class Estimator(BaseEstimator, Generic[Model]):  # type: ignore[misc]
    _kind: ClassVar[Any]  # The class of `_model`.
    _model: Model

    n_features_in_: int
    feature_names_in_: NDArray[np.object_]  # If the columns had names.
    report_: str  # Where the time of training went.

    def _keep_parameters(self, arguments: dict[str, Any]) -> None:
        self.__dict__.update({name: value for name, value in arguments.items() if name != "self"})

    def _describe(
        self, targets: _tables.Columns, model: _core.ModelOptions, file: _core.ReadOptions
    ) -> dict[str, object]:
        """Sets the options of this task, and returns its attributes of a fitted model."""
        raise NotImplementedError

    def _attributes_of_loaded(self) -> dict[str, object]:
        return {}

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> "Self":
        """Trains afresh. If it raises, on Ctrl-C too, the estimator is as it was.

        `X` is a pandas, Polars or Arrow table, or an array. `y` has a value for each row, or is the
        name of a column of `X`. Rows without a target are skipped, with a warning.
        """
        if y is None:
            raise Error("fit requires y to be passed, but the target y is None.")
        splits = (self.split_by_time, self.split_by_group)  # Read even if they are ignored.
        ignored = listed(self.ignore)
        unread = [name for name in ignored if name not in splits]
        table, named = _tables.to_table(X, lambda name: name not in unread)
        targets = _tables.to_targets(y, table)
        table = _tables.without_targets(table, targets)
        inputs = table.column_names
        if len(table) == 1:
            raise Error("X has 1 sample, which is too few to learn from. Give more rows.")

        model, file = _core.ModelOptions(), _core.ReadOptions()
        assign(
            model,
            hidden_units=self.hidden_units,
            dropout=self.dropout,
            categorical=listed(self.categorical),
            text=listed(self.text),
            keep=listed(self.keep),
            ignore=[name for name in ignored if name in splits],
        )
        training = self._training()
        file.ignore = unread
        file.categorical = model.categorical + model.text + listed(self.split_by_group)
        model.targets = file.targets = list(targets)
        fitted = self._describe(targets, model, file)
        for name, values in targets.items():
            table = table.append_column(name, values)
        if sample_weight is not None:
            weights = check_array(sample_weight, ensure_2d=False, input_name="sample_weight")
            if weights.shape != (len(table),):
                raise Error(
                    f"sample_weight has the shape {weights.shape}. Give one for each of the "
                    f"{len(table)} rows."
                )
            if not weights.any():
                raise Error("every sample_weight is zero. Give some rows a weight above zero.")
            model.weight_column = _tables.unused("sample_weight", table.column_names)
            table = table.append_column(model.weight_column, [weights.astype(np.float64)])

        trained = self._kind(model)
        report = self._train(trained, read(table, file), training)
        self.__dict__.pop("feature_names_in_", None)
        if named:
            fitted["feature_names_in_"] = np.array(inputs, dtype=object)
        self.__dict__.update(fitted, _model=trained, n_features_in_=len(inputs), report_=report)
        return self

    def _threads(self) -> int:
        if not isinstance(self.threads, Integral):
            raise TypeError(
                f"threads cannot be {self.threads!r}. Give a count, or 0 for all cores."
            )
        return int(self.threads)

    def _training(self) -> _core.TrainOptions:
        options = _core.TrainOptions()
        seed = self.random_state
        assign(
            options,
            epochs=self.epochs,
            steps=self.steps,
            batch_size=self.batch_size,
            learning_rate=self.learning_rate,
            optimizer=self.optimizer,
            seed=seed if isinstance(seed, Integral) else check_random_state(seed).randint(2**31),
        )
        options.split_by(self.split_by_time or "", self.split_by_group or "")
        options.run_on(self.strategy, listed(self.devices), self._threads())
        return options

    def _train(self, model: Model, table: _core.Table, options: _core.TrainOptions) -> str:
        with tqdm(total=1.0, disable=not self.verbose, bar_format=BAR) as bar:

            def show(fraction: float, loss: float) -> None:
                bar.n = fraction
                bar.set_postfix(loss=loss)

            report = model.train(table, options, self._threads(), show, warn)
            bar.n = 1.0
        return report

    def _fitted(self) -> Model:
        check_is_fitted(self)
        return self._model

    def _rows(self, X: Any) -> _core.Table:
        """`X` as training read its own rows."""
        model = self._fitted()
        names = list(getattr(self, "feature_names_in_", []))
        by_position = hasattr(self, "n_features_in_") and not names
        inputs = set(model.inputs())
        table, named = _tables.to_table(X, lambda name: by_position or name in inputs)
        if not (named or names or by_position) and table.column_names[-1] not in inputs:
            warn(
                f"X has {table.num_columns} columns, and this model does not use a last one there. "
                "Check that they are those that it was trained on."
            )
        if by_position or (names and not named):
            if table.num_columns != self.n_features_in_:
                raise Error(
                    f"X has {table.num_columns} features, but {type(self).__name__} is expecting "
                    f"{self.n_features_in_} features as input. Give the columns that fit had."
                )
            table = table.rename_columns(names or _tables.positions(table.num_columns))
        return read(table, model.read_options())

    def _outputs(self, X: Any) -> Numbers:
        return self._fitted().outputs(self._rows(X), self._threads(), warn)

    def _scored(self, X: Any, y: Any, sample_weight: Any) -> tuple[NDArray[Any], list[Any], Any]:
        """The predictions, targets and weights of the rows that have a target."""
        X = _tables.at_hand(X)
        predicted = self.predict(X)
        inputs, _ = _tables.to_table(X, lambda name: isinstance(y, str) and name == y)
        targets = _tables.to_targets(y, inputs).values()
        is_known = np.all([np.asarray(values.is_valid()) for values in targets], axis=0)
        if not is_known.all():
            warn(f"{np.sum(~is_known)} rows have no target, and are not scored.")
        weights = None if sample_weight is None else np.asarray(sample_weight)[is_known]
        return predicted[is_known], [values.filter(is_known) for values in targets], weights

    def explain(self, X: Any, target: str | None = None) -> Explanation:
        """Shares each row's prediction out among its columns, by their Shapley values.

        The columns are those that the model uses, in the order that `fit` had. `target` picks one
        of a regressor's several. A row costs as much as up to 32 predictions for each column.
        """
        columns, base, because = self._fitted().explain(
            self._rows(X), target or "", self._threads(), warn
        )
        given = getattr(self, "feature_names_in_", None)
        if given is None:
            given = _tables.positions(getattr(self, "n_features_in_", 0)) or columns
        place = {name: at for at, name in enumerate(columns)}
        names = [name for name in given if name in place]
        because = because.reshape(len(base), len(columns))[:, [place[name] for name in names]]
        return Explanation(names, base, because)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Writes the model folder that the command and the C++ library read."""
        self._fitted().save(os.fspath(folder))

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> "Self":
        """Opens a model folder. The estimator's parameters are the defaults, not the model's."""
        loaded = cls()
        loaded._model = cls._kind.load(os.fspath(folder))
        loaded.__dict__.update(loaded._attributes_of_loaded())
        return loaded

    def export_onnx(self, path: str | os.PathLike[str]) -> None:
        """Writes the model and its preprocessing as an ONNX file, with an input for each column."""
        self._fitted().export_onnx(os.fspath(path))

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        state = {**vars(self), "_version": PICKLE_VERSION}
        if "_model" in state:
            with tempfile.TemporaryDirectory() as folder:
                self.save(folder)
                state["_model"] = {path.name: path.read_bytes() for path in Path(folder).iterdir()}
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        if (version := state.pop("_version")) > PICKLE_VERSION:
            raise Error(f"this pickle has the newer version {version}. Upgrade tensorlite.")
        if "_model" in state:
            with tempfile.TemporaryDirectory() as folder:
                for name, content in state["_model"].items():
                    (Path(folder) / name).write_bytes(content)
                state["_model"] = self._kind.load(folder)
        # An older pickle lacks the newer parameters.
        self.__dict__.update(type(self).__init__.__kwdefaults__ or {}, **state)
