"""ONNX Runtime and safetensors read what the command writes. Usage: other_tools.py BIN_FOLDER."""

import csv
import io
import random
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import numpy as np
import onnxruntime
from safetensors.numpy import load_file

PROGRAMS = Path(sys.argv.pop(1))


def write_rows(path, count, is_new):
    draw = random.Random(count)
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["x", "gaps", "town", "shop", "prediction", "y", "z", "kind", "side"])
        for row in range(count):
            x = draw.uniform(-1, 1) * (5 if is_new else 1)
            gaps = "" if row % 7 == 0 else draw.uniform(-1, 1)
            town = draw.choice(["a", "b", "Köln", ""] + ["new"] * is_new)
            shop = draw.randrange(90 if is_new else 80)
            y = 100 + 5 * x + x * x + len(town) + shop % 3 + draw.random()
            kind = "up" if x > 0.3 else "down" if x < -0.3 else "flat"
            side = "left" if x < 0 else "right"
            writer.writerow([x, gaps, town, f"s{shop}", 1.7e9 + row / 3, y, y * y, kind, side])


class Export(unittest.TestCase):
    def setUp(self):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name)
        write_rows(self.folder / "old.csv", 500, False)
        write_rows(self.folder / "new.csv", 200, True)

    def run_program(self, line):
        name, *words = line.split()
        done = subprocess.run(
            [PROGRAMS / name, *words], cwd=self.folder, capture_output=True, text=True, check=False
        )
        self.assertEqual(done.returncode, 0, done.stderr)
        return done.stdout

    def both_answers(self, model):
        self.run_program(f"tensorlite export {model} --onnx model.onnx")
        runtime = onnxruntime.InferenceSession(self.folder / "model.onnx")
        with (self.folder / "new.csv").open() as file:
            rows = list(csv.DictReader(file))
        inputs = {
            each.name: np.array([row[each.name] for row in rows], object)
            if each.type == "tensor(string)"
            else np.array([float(row[each.name] or "nan") for row in rows])
            for each in runtime.get_inputs()
        }
        ours = self.run_program(f"tensorlite predict {model} new.csv")
        return runtime.run(None, inputs), np.array(list(csv.reader(io.StringIO(ours)))[1:])

    def train(self, flags):
        self.run_program(f"tensorlite train old.csv --hidden 16,8 --model-dir M {flags}")

    def expect_same_numbers(self, model):
        (theirs,), ours = self.both_answers(model)
        np.testing.assert_allclose(theirs, ours.astype(float).squeeze(), rtol=1e-5)

    def test_regressors(self):
        for flags in (
            "--target y --ignore z",
            "--target y --ignore z --steps 50",
            "--target y,z --quantiles 0.1,0.3,0.5,0.9 --steps 3",
        ):
            with self.subTest(flags):
                self.train(flags)
                self.expect_same_numbers("M")

    def test_a_target_that_is_never_negative(self):
        rows = "".join(f"{row / 100},{row}\n" for row in range(100))
        (self.folder / "old.csv").write_text("x,y\n" + rows)
        self.train("--target y")
        (theirs,), _ = self.both_answers("M")
        self.assertEqual(theirs.min(), 0)

    def test_features_chosen_in_code(self):
        self.run_program("export_features old.csv .")
        for model in range(3):
            with self.subTest(model):
                self.expect_same_numbers(model)

    def test_classifier(self):
        for flags in (
            "--target kind",
            "--target kind --class-weight flat=9 --steps 20",
            "--target side --ignore kind --class-weight left=3 --threshold 0.6 --steps 20",
        ):
            with self.subTest(flags):
                self.train(flags)
                (classes, probabilities), ours = self.both_answers("M")
                np.testing.assert_array_equal(classes, ours[:, 0])
                np.testing.assert_allclose(
                    probabilities, ours[:, 1:].astype(float), rtol=1e-5, atol=1e-6
                )

    def test_safetensors_opens_the_weights(self):
        self.train("--target y --steps 1")
        weights = load_file(self.folder / "M/model.safetensors")
        self.assertEqual(weights["networks.0.layers.1.weight"].shape, (8, 16))
        self.assertEqual(weights["linear.weight"].dtype, np.float64)


unittest.main()
