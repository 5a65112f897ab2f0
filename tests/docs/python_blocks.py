"""Runs a page's Python that uses other libraries. Usage: python_blocks.py PAGE BIN_FOLDER."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from manual import ROOT, blocks, write_tables

# For each page, the code that each of its blocks takes as run before it, and a check of its result.
GIVEN = {
    "deploying.md": [
        ("export('price')", "assert prices.shape == (1,) and np.isfinite(prices).all()"),
        (
            "export('town'); runtime = onnxruntime.InferenceSession('model.onnx')",
            "assert classes == ['Bath', 'Leeds', 'York'], classes",
        ),
    ],
    "onnx.md": [
        (
            "import torch; model, example = torch.nn.Linear(3, 2), torch.ones(4, 3)",
            "import onnx; onnx.checker.check_model('model.onnx')",
        ),
    ],
}


def export(target):
    command = Path(sys.argv[2], "tensorlite")
    train = ["train", "houses.csv", "--target", target, "--steps", "8", "--model-dir", target]
    subprocess.run([command, *train], check=True)
    subprocess.run([command, "export", target, "--onnx", "model.onnx"], check=True)


def main():
    page = ROOT / "docs" / sys.argv[1]
    found = [block for block in blocks(page) if block.language == "python"]
    found = [block for block in found if "import tensorlite" not in block.code]
    names = {"export": export}
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        write_tables(Path(scratch))
        for block, (before, after) in zip(found, GIVEN[page.name], strict=True):
            exec(before, names)
            exec(compile("\n" * block.line + block.code, page, "exec"), names)
            exec(after, names)


if __name__ == "__main__":
    main()
