"""ONNX's own cases for single operators: each gives its outputs or is refused at loading."""

import collections
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto as Types
from running import RefusedError, ours

OUR_TYPES = {Types.FLOAT, Types.DOUBLE, Types.INT32, Types.INT64, Types.BOOL}
LEAST_PASSED = 1000


def arrays(folder, kind):
    paths = sorted(folder.glob(f"{kind}_*.pb"), key=lambda path: int(path.stem.split("_")[1]))
    return [onnx.numpy_helper.to_array(onnx.load_tensor(path)) for path in paths]


def outcome(case):
    data = case / "test_data_set_0"
    try:
        found = ours(case / "model.onnx", arrays(data, "input"))
    except RefusedError as error:
        return "refused" if "tensorlite lacks" in str(error) else f"failed: {error}"
    for ours_, wanted in zip(found, arrays(data, "output"), strict=True):
        if (ours_.dtype, ours_.shape) != (wanted.dtype, wanted.shape):
            return f"wrong: {ours_.dtype}{ours_.shape} for {wanted.dtype}{wanted.shape}"
        if not np.allclose(ours_, wanted, rtol=1e-3, atol=1e-6, equal_nan=True):
            return "wrong values"
    return "passed"


counts = collections.Counter()
for case in sorted(Path(onnx.__file__).parent.glob("backend/test/data/node/*")):
    graph = onnx.load(case / "model.onnx").graph
    if all(v.type.tensor_type.elem_type in OUR_TYPES for v in [*graph.input, *graph.output]):
        result = outcome(case)
        if result not in ("passed", "refused"):
            print(case.name, result.strip())
        counts[result.split(":")[0]] += 1
print(dict(counts))
assert counts["passed"] >= LEAST_PASSED
assert counts["passed"] + counts["refused"] == counts.total()
