from collections.abc import Callable
from enum import Enum
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

_Numbers: TypeAlias = NDArray[np.float64]
_Warn: TypeAlias = Callable[[str], object]

version: str

class Error(ValueError): ...

class ReadOptions:
    categorical: list[str]
    numeric: list[str]
    ignore: list[str]
    targets: list[str]

class Table:
    def texts(self, column: str, /) -> list[str]: ...

def from_arrow(stream: object, options: ReadOptions, warn: _Warn, /) -> Table: ...

class Loss(Enum):
    mse = 0
    mae = 1
    huber = 2
    quantile = 3
    poisson = 4
    tweedie = 5

class ModelOptions:
    targets: list[str]
    weight_column: str
    hidden_units: list[int]
    dropout: float
    categorical: list[str]
    text: list[str]
    ignore: list[str]
    keep: list[str]
    loss: Loss
    quantiles: list[float]
    huber_delta: float | None
    exposure_column: str
    tweedie_power: float
    class_weights: dict[str, float]
    balance_classes: bool
    threshold: float | None

class TrainOptions:
    epochs: int | None
    steps: int | None
    batch_size: int | None
    learning_rate: float | None
    optimizer: str
    seed: int
    def split_by(self, time: str, group: str, /) -> None: ...
    def run_on(self, strategy: str, devices: list[str], threads: int, /) -> None: ...

# Arrays are flat, with one row after the other.
class Model:
    def train(
        self,
        table: Table,
        options: TrainOptions,
        threads: int,
        progress: Callable[[float, float], object],
        warn: _Warn,
        /,
    ) -> str: ...
    def outputs(self, table: Table, threads: int, warn: _Warn, /) -> _Numbers: ...
    def explain(
        self, table: Table, target: str, threads: int, warn: _Warn, /
    ) -> tuple[list[str], _Numbers, _Numbers]: ...
    def inputs(self) -> list[str]: ...
    def read_options(self) -> ReadOptions: ...
    def save(self, folder: str, /) -> None: ...
    def export_onnx(self, path: str, /) -> None: ...

class Regressor(Model):
    def __init__(self, options: ModelOptions, /) -> None: ...
    @staticmethod
    def load(folder: str, /) -> Regressor: ...
    def targets(self) -> list[str]: ...
    def output_names(self) -> list[str]: ...
    def quantiles(self) -> list[float]: ...
    def interval(
        self, table: Table, level: float, threads: int, warn: _Warn, /
    ) -> tuple[_Numbers, _Numbers]: ...

class Classifier(Model):
    def __init__(self, options: ModelOptions, /) -> None: ...
    @staticmethod
    def load(folder: str, /) -> Classifier: ...
    def classes(self) -> list[str]: ...
    def decide(self, probabilities: _Numbers, /) -> list[int]: ...
