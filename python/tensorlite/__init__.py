"""Fast neural regressors and classifiers for tables, with scikit-learn's conventions."""

import importlib
from typing import TYPE_CHECKING

from ._core import Error
from ._core import version as __version__

if TYPE_CHECKING:
    from .estimators import DataWarning, DNNClassifier, DNNRegressor, Explanation, Interval

__all__ = [
    "DNNClassifier",
    "DNNRegressor",
    "DataWarning",
    "Error",
    "Explanation",
    "Interval",
    "__version__",
]

if not TYPE_CHECKING:
    # Importing scikit-learn takes a second, which the command must not pay.
    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'tensorlite' has no attribute {name!r}")
        return getattr(importlib.import_module(".estimators", __name__), name)

    def __dir__() -> list[str]:
        return __all__
