"""Runs an ONNX file in tensorlite and in ONNX Runtime."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime
from safetensors.numpy import load_file, save_file

PROGRAMS = Path(sys.argv[1])


class RefusedError(Exception):
    pass


def drive(command, model, inputs, *rest, **named):
    with tempfile.TemporaryDirectory() as folder:
        data, results = Path(folder, "data"), Path(folder, "results")
        tensors = {str(i): x for i, x in enumerate(inputs)} | named
        save_file({name: np.array(x, order="C") for name, x in tensors.items()}, data)
        arguments = [PROGRAMS / "onnx_driver", command, model, data, results, *map(str, rest)]
        done = subprocess.run(arguments, capture_output=True, text=True, check=False)
        if done.returncode == 1:
            raise RefusedError(done.stderr)
        assert done.returncode == 0, f"{model}: status {done.returncode}, {done.stderr}"
        return load_file(results), done.stdout


def ours(model, inputs):
    outputs = drive("run", model, inputs)[0]
    return [outputs[str(i)] for i in range(len(outputs))]


def runtime(model, inputs):
    session = onnxruntime.InferenceSession(model)
    names = [each.name for each in session.get_inputs()]
    return session.run(None, dict(zip(names, map(np.asarray, inputs), strict=True)))
