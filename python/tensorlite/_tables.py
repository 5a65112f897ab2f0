"""Turns what users pass as X and y into Arrow's tables and columns."""

import os
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from sklearn.utils import check_array

from ._core import Error

Columns = dict[str, Any]


def positions(count: int) -> list[str]:
    """The names that the command gives the columns of a file without a header."""
    return [f"column_{number + 1}" for number in range(count)]


def unused(name: str, taken: Collection[str]) -> str:
    while name in taken:
        name += "_"
    return name


def _is_pandas(data: Any) -> bool:
    return hasattr(data, "iloc")


def _with_arrows_type(series: Any) -> Any:
    """The same values, if Arrow would take a pandas dtype for something else."""
    kind = str(getattr(series.dtype, "categories", series).dtype)
    if kind.startswith("period"):
        return series.astype(kind).dt.to_timestamp()
    if kind.startswith("interval"):
        return series.astype(object).map(str, na_action="ignore")
    return series.sparse.to_dense() if kind.startswith("Sparse") else series


def column(values: Any, name: str) -> Any:
    try:
        if _is_pandas(values):
            values = _with_arrows_type(values)
        elif hasattr(values, "__arrow_c_stream__"):
            return pa.chunked_array(values)
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError) as error:
        raise TypeError(
            f"column {name!r} cannot be read: {error}. The argument must be all strings, all "
            "numbers or all dates there. Convert the column, or leave it out."
        ) from None


def _is_table(data: Any) -> bool:
    has_stream = hasattr(data, "__arrow_c_stream__") and not hasattr(data, "dtype")
    is_arrow = has_stream and not isinstance(data, pa.ChunkedArray)
    return is_arrow or (_is_pandas(data) and data.ndim == 2)


def at_hand(data: Any) -> Any:
    """The same rows in a form that can be read twice, which an Arrow stream cannot."""
    is_stream = _is_table(data) and not _is_pandas(data)
    return pa.RecordBatchReader.from_stream(data).read_all() if is_stream else data


def _labelled(data: Any) -> list[tuple[Any, Any]]:
    """Each column's label and values. The labels of an array are its positions."""
    if isinstance(data, str | os.PathLike):
        raise TypeError(f"{str(data)!r} is no table. Read the file first, as with pandas.read_csv.")
    if hasattr(data, "collect"):
        raise TypeError(f"a {type(data).__name__} has no rows yet. Call its collect() first.")
    is_dict = isinstance(data, Mapping) and not hasattr(data, "nnz")  # A sparse matrix may be one.
    if is_dict or (_is_pandas(data) and data.ndim == 2):
        return list(data.items())  # Its own stream would add the index as a column.
    if _is_table(data):
        table = at_hand(data)
        labelled = zip(table.column_names, table.columns, strict=True)
        return [each for each in labelled if not each[0].startswith("__index_level_")]
    if isinstance(data, np.ndarray) and data.dtype.names:
        return [(name, data[name]) for name in data.dtype.names]
    if isinstance(data, list) and data and isinstance(data[0], Mapping):
        names = dict.fromkeys(name for row in data for name in row)
        return [(name, [row.get(name) for row in data]) for name in names]
    # NumPy would turn the numbers of a list that also has text into text.
    dtype = object if isinstance(data, list | tuple) else None
    array = check_array(data, dtype=dtype, ensure_all_finite=False, ensure_min_samples=0)
    return list(enumerate((data if np.ma.isMaskedArray(data) else array).T))


def to_table(data: Any, is_read: Callable[[str], bool] = lambda _: True) -> tuple[Any, bool]:
    """The table, and whether its columns have names. Named ones that are not read are empty."""
    labelled = _labelled(data)
    names = positions(len(labelled))
    if named := [label for label, _ in labelled] != list(range(len(labelled))):
        names = [str(label) or name for (label, _), name in zip(labelled, names, strict=True)]
    for name, count in Counter(names).items():
        if count > 1 and is_read(name):
            raise Error(f"{count} columns have the name {name!r}. Rename or drop all but one.")
    columns = {
        name: column(values, name) if not named or is_read(name) else pa.nulls(len(values))
        for name, (_, values) in zip(names, labelled, strict=True)
    }
    return pa.table(columns), named


def _plain(values: Any) -> Any:
    """A target in a type that Arrow computes with, with null for all that is missing."""
    values = values if isinstance(values, pa.ChunkedArray) else pa.chunked_array([values])
    is_coded = pa.types.is_dictionary(values.type)
    kind = values.type.value_type if is_coded else values.type
    kind = pa.large_string() if "string" in str(kind) and not pa.types.is_nested(kind) else kind
    if is_coded:
        values = values.cast(pa.dictionary(values.type.index_type, kind))
    values = values.cast(kind)
    if pa.types.is_duration(kind):
        return _plain(pa.array(np.asarray(values) / np.timedelta64(1, "s")))
    if pa.types.is_floating(kind) or pa.types.is_large_string(kind):
        held = np.asarray(values)
        is_missing = np.isnan(held) if pa.types.is_floating(kind) else held == ""
        return pa.chunked_array([pa.array(held, kind, mask=is_missing)])
    return values


def to_targets(y: Any, inputs: Any) -> Columns:
    """The targets by name. `y` may name one of the columns of `inputs`."""
    taken = inputs.column_names
    if isinstance(y, str):
        if y not in taken:
            raise Error(f"X has no column {y!r} to take as the target. It has {taken}.")
        return {y: _plain(inputs[y])}
    if not (_is_table(y) or hasattr(y, "__arrow_c_stream__") or _is_pandas(y)):
        y = y.to_pylist() if isinstance(y, pa.Array) else y
        y = np.asanyarray(y, dtype=object if isinstance(y, list | tuple) else None)
        if np.iscomplexobj(y):
            raise Error("Complex data not supported in y. Give real numbers.")
        if y.ndim not in (1, 2):
            raise Error(f"y has the shape {y.shape}. Give a value, or some, for each row.")
    if _is_table(y) or getattr(y, "ndim", 1) == 2:
        table, named = to_table(y)
        numbered = (unused(f"target_{at + 1}", taken) for at in range(table.num_columns))
        targets = dict(zip(table.column_names if named else numbered, table.columns, strict=True))
    else:
        name = getattr(y, "name", None)
        name = name if isinstance(name, str) and name else unused("target", taken)
        targets = {name: column(y, name)}
    if (rows := min(map(len, targets.values()), default=0)) != len(inputs):
        raise Error(f"X has {len(inputs)} rows and y has {rows}. Give as many of each.")
    return {name: _plain(values) for name, values in targets.items()}


def without_targets(inputs: Any, targets: Columns) -> Any:
    for name in targets.keys() & inputs.column_names:
        if not _plain(inputs[name]).equals(targets[name]):
            raise Error(
                f"X has a column {name!r}, and y has that name but other values. Drop the column "
                "if y is computed from it, or else rename y."
            )
        inputs = inputs.drop_columns(name)
    return inputs
