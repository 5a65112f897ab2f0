"""Turns what users pass as X and y into Arrow tables."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from sklearn.utils import check_array

from ._core import Error


def positions(count: int) -> list[str]:
    """The names that the command gives the columns of a file without a header."""
    return [f"column_{number + 1}" for number in range(count)]


def unused(name: str, taken: Collection[str]) -> str:
    while name in taken:
        name += "_"
    return name


def column(values: Any, name: str) -> Any:
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError) as error:
        raise TypeError(
            f"column {name!r} cannot be read: {error}. The argument must be all strings, all "
            "numbers or all dates there. Convert the column, or leave it out."
        ) from None


def _is_pandas(data: Any) -> bool:
    return hasattr(data, "iloc") and hasattr(data, "columns")


def is_table(data: Any) -> bool:
    has_columns = hasattr(data, "schema") or hasattr(data, "columns")
    return _is_pandas(data) or (has_columns and hasattr(data, "__arrow_c_stream__"))


def to_table(data: Any, wanted: Collection[str] | None = None) -> tuple[Any, bool]:
    """The table, and whether its columns came with names.

    Of a pandas frame with names, only the `wanted` columns are read.
    """
    if _is_pandas(data):
        # Its own stream would add the index as a column, and a model would learn from that.
        named = any(isinstance(name, str) for name in data.columns)
        names = [str(name) for name in data.columns] if named else positions(data.shape[1])
        kept = [
            (name, column(values, name))
            for name, (_, values) in zip(names, data.items(), strict=True)
            if wanted is None or not named or name in wanted
        ]
        if not kept and names:  # The library then says which columns are missing.
            kept = [(names[0], pa.nulls(len(data)))]
        return pa.table([values for _, values in kept], [name for name, _ in kept]), named
    if hasattr(data, "__arrow_c_stream__") and not hasattr(data, "dtype"):
        return pa.RecordBatchReader.from_stream(data).read_all(), True
    if isinstance(data, np.ndarray) and data.dtype.names:
        return pa.table({name: column(data[name], name) for name in data.dtype.names}), True
    # NumPy would turn the numbers of a list that also has text into text.
    dtype = object if isinstance(data, list | tuple) else None
    array = check_array(data, dtype=dtype, ensure_all_finite=False, ensure_min_samples=0)
    array = data if np.ma.isMaskedArray(data) else array
    names = positions(array.shape[1])
    return pa.table({name: column(array[:, at], name) for at, name in enumerate(names)}), False


def to_targets(y: Any, inputs: Any) -> dict[str, NDArray[Any]]:
    """The targets' values by name. `y` may name one of the columns of `inputs`."""
    if isinstance(y, str):
        if y not in inputs.column_names:
            raise Error(
                f"X has no column {y!r} to take as the target. It has {inputs.schema.names}."
            )
        return {y: np.asarray(inputs[y])}
    if is_table(y):
        table, named = to_table(y)
        if named:
            return {name: np.asarray(table[name]) for name in table.column_names}
    values = np.asarray(y, dtype=object if isinstance(y, list) and None in y else None)
    if np.iscomplexobj(values):
        raise Error("Complex data not supported in y. Give real numbers.")
    if values.ndim not in (1, 2):
        raise Error(f"y has the shape {values.shape}. Give a value, or some, for each row.")
    if values.ndim == 2 and values.shape[1] != 1:
        return {
            unused(f"target_{at + 1}", inputs.column_names): values[:, at]
            for at in range(values.shape[1])
        }
    name = getattr(y, "name", None)
    named = isinstance(name, str) and name != ""
    return {str(name) if named else unused("target", inputs.column_names): values.ravel()}


def split_off(inputs: Any, targets: dict[str, NDArray[Any]]) -> Any:
    """`inputs` without the targets, where it has them too."""
    for name, values in targets.items():
        if len(values) != len(inputs):
            raise Error(f"X has {len(inputs)} rows and y has {len(values)}. Give as many of each.")
        if name in inputs.column_names:
            if not column(np.asarray(inputs[name]), name).equals(column(values, name)):
                raise Error(
                    f"X has a column {name!r}, and y has that name but other values. Drop the "
                    "column if y is computed from it, or else rename y."
                )
            inputs = inputs.drop_columns(name)
    return inputs
