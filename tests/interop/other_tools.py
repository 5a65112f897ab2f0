"""ONNX Runtime and safetensors read what the command writes. Usage: other_tools.py BIN_FOLDER."""

import csv
import io
import json
import random
import re
import shutil
import subprocess
import sys
import tempfile
import unicodedata
import unittest
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import onnxruntime
from safetensors.numpy import load_file

PROGRAMS = Path(sys.argv.pop(1))
CASES = Path(__file__).resolve().parent.parent / "cli/cases"


def write_rows(path, count, is_new):
    draw = random.Random(count)
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["x", "gaps", "town", "shop", "prediction", "y", "z", "kind", "side", "id"])
        for row in range(count):
            x = draw.uniform(-1, 1) * (5 if is_new else 1)
            gaps = "" if row % 7 == 0 else draw.uniform(-1, 1)
            town = draw.choice(["a", "b", "Köln", ""] + ["new"] * is_new)
            shop = draw.randrange(90 if is_new else 80)
            y = 100 + 5 * x + x * x + len(town) + shop % 3 + draw.random()
            kind = "up" if x > 0.3 else "down" if x < -0.3 else "flat"
            side = "left" if x < 0 else "right"
            inputs = [x, gaps, town, f"s{shop}", 1.7e9 + row / 3]
            writer.writerow([*inputs, y, y * y, kind, side, shop if row % 9 else ""])


class Export(unittest.TestCase):
    def setUp(self):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name)
        write_rows(self.folder / "old.csv", 500, False)
        write_rows(self.folder / "new.csv", 200, True)

    def run_program(self, line, status=0):
        name, *words = line.split()
        done = subprocess.run(
            [PROGRAMS / name, *words], cwd=self.folder, capture_output=True, text=True, check=False
        )
        self.assertEqual(done.returncode, status, done.stderr)
        return done.stdout if status == 0 else done.stderr

    def exported(self, model):
        self.run_program(f"tensorlite export {model} --onnx model.onnx")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 4
        return onnxruntime.InferenceSession(self.folder / "model.onnx", options)

    def both_answers(self, model):
        runtime = self.exported(model)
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

    def write_cells(self, name, cells):
        """Each distinct cell has a target of its own."""
        targets = {cell: 100 + index * 37 % 101 for index, cell in enumerate(cells)}
        with (self.folder / name).open("w", newline="") as file:
            csv.writer(file).writerows([("x", "y"), *((cell, targets[cell]) for cell in cells)])

    def learn(self, cells, flags=""):
        self.write_cells("old.csv", cells)
        self.train(f"--target y --task regression --test-fraction 0 --steps 30 {flags}")

    def expect_same_on(self, cells, model="M"):
        self.write_cells("new.csv", cells)
        self.expect_same_numbers(model)

    def expect_refusals(self, cells, message):
        runtime = self.exported("M")
        for cell in cells:
            with self.subTest(cell), self.assertRaisesRegex(Exception, f"Column 'x': {message}"):
                runtime.run(
                    None, {"x": np.array([cell], object if isinstance(cell, str) else float)}
                )

    def test_trees_ids_trends_and_an_exposure(self):
        draw = random.Random(1)
        for name, days in (("old.csv", 450), ("new.csv", 1200)):
            with (self.folder / name).open("w", newline="") as file:
                writer = csv.writer(file)
                writer.writerow(["date", "t", "shop_id", "town", "x", "years", "y", "kind"])
                for row in range(400):
                    day, shop, x = row * days // 400, draw.randrange(days // 30), draw.random()
                    town, years = draw.choice("abcd"), draw.uniform(1, 2)
                    step = 9 * (x > 0.6 and town in "ac" and day % 200 > 60)
                    y = years * (5 + day / 100 + shop % 3 + step)
                    date = f"{datetime(2020, 1, 1) + timedelta(day):%Y-%m-%d}"
                    writer.writerow([date, day * 3, shop, town, x, years, y, step > 0])
        self.train("--target y --ignore kind --loss poisson --exposure years --optimizer sgd")
        model = json.loads(self.run_program("tensorlite inspect M --json"))
        self.assertEqual((model["ids"], model["trends"]), (["shop_id"], ["date", "t"]))
        self.assertGreater(model["trees"], 0)
        self.expect_same_numbers("M")
        self.train("--target kind --ignore y")
        self.assertGreater(json.loads(self.run_program("tensorlite inspect M --json"))["trees"], 0)
        (_, theirs), ours = self.both_answers("M")
        np.testing.assert_allclose(theirs, ours[:, 1:].astype(float), atol=1e-5)

    def test_padded_text(self):
        shutil.copy(CASES / "padded-town.csv", self.folder / "old.csv")
        self.run_program("tensorlite train old.csv --target y --model-dir M")
        (answers,) = self.exported("M").run(None, {"town": np.array(["Leeds ", "York"], object)})
        np.testing.assert_allclose(answers, [99.9, 10], atol=0.5)

    def test_other_spellings_of_categories(self):
        known = ["New York", "Köln", "Straße", "Москва", "St. Ives.", "ab", "AB", "7", "0.1", "09"]
        cells = [*known, "", " ", "zzz", "_", "Ab", "a b", "New  York", "New\tYork", "new_york."]
        cells += ["NEW\xa0YORK", "new york..", "KÖLN", "Koln", "STRASSE", "МОСКВА", "st.ives"]
        cells += ["7.0", "+07", "70e-1", "7e999", "0.10", "0.10000000149011612", "9", "8", "東京"]
        cells += ["NA", "n/a", "-NaN", "#DIV/0!", "…", "gone", "Gone", "-999.0", "-999.000", "öde"]
        cells += [unicodedata.normalize("NFD", cell) for cell in cells]
        cells += [f" \t{cell}\t  " for cell in cells]
        rare = [f"once{index}" for index in range(80)]
        for old in (known * 9, [*known, "gone"] * 9, [*known, ""] * 9 + rare):
            with self.subTest(len(old)):
                self.learn(old, "--missing gone,-999,öde")
                self.expect_same_on(cells)

    def test_a_look_alike_fails_the_run(self):
        self.learn(["Leeds", "York"] * 9)
        self.expect_refusals(["\uff2ceeds", "Lee\u200bds"], "an unknown text")

    def test_numbers_that_are_missing_or_no_shares(self):
        self.learn([f"{row}%" for row in range(50)] + ["-999"] * 5, "--missing=-999")
        self.expect_same_on(["0.3", "-999", "-999.0", "", "inf"])
        self.expect_refusals([30], "a number is far too large")

    def test_dates(self):
        days = [datetime(2023, 1, 1) + timedelta(hours=11 * row) for row in range(1100)]
        wide = [datetime(1899, 12, 1) + timedelta(days=61 * row, hours=row) for row in range(1300)]
        for order, own in (("dmy", "%d/%m/%Y"), ("mdy", "%m/%d/%Y")):
            self.learn([f"{day:{own} %H:%M}" for day in days] + [""], "--missing 1900-01-01,0")
            forms = [own, own.replace("/", "-") + " %I:%M:%S %p", own.replace("Y", "y"), "%Y%m%d"]
            forms += ["%d.%m.%Y %H:%M", "%Y/%m/%d", "%Y-%m", "%d %b %Y", "%B %d, %Y %H:%M"]
            forms += [f"%Y-%m-%dT%H:%M:59.75{zone}" for zone in ("Z", "-03:30", "+0545", "+11")]
            cells = [f"{day:{form}}" for day in days[::29] for form in forms]
            cells += [f"{day:%Y-%m-%d %H:%M}" for day in wide]
            with self.subTest(order):
                self.expect_same_on([*cells, "", " 2024-02-29\t", "NA", "1900-01-01", "0.0"])
        self.expect_refusals(
            ["soon", "2023-02-29", "13/13/2024", "2024-Q1", "45000", "2024-01-31 25:00"],
            "a cell is not a date",
        )

    def test_dates_whose_order_training_never_saw(self):
        self.learn([f"2024-01-{day:02}" for day in range(1, 32)])
        self.expect_same_on(["13/01/2024", "01/01/2024"])
        self.expect_refusals(["01/02/2024"], "a cell is not a date")

    def test_dates_in_time_zones(self):
        days = [datetime(2023, 1, 1) + timedelta(hours=11 * row) for row in range(700)]
        summer = (datetime(2023, 3, 26, 2), datetime(2023, 10, 29, 3))
        zones = {
            "GMT+05:30": lambda day: "+05:30",
            "/": lambda day: "+02:00" if summer[0] < day < summer[1] else "+01:00",
            "local": lambda day: f"-0{day.day % 9}:00",
        }
        ends = ("", "Z", " UTC", "+01:00", "+02:00", "-07:00")
        new = days[::23] + [datetime(2024, 3, 31, hour) for hour in range(4)]
        for name, zone in zones.items():
            with self.subTest(name):
                self.learn([day.isoformat() + zone(day) for day in days])
                saved = (self.folder / "M/model.json").read_text()
                self.assertIn(name, re.search(r'"time_zone": ?"(.*?)"', saved)[1])
                self.expect_same_on([day.isoformat() + end for day in new for end in ends])

    def test_times_of_day(self):
        self.learn([f"{row // 4}:{row % 4 * 15:02}" for row in range(96)] + [""])
        self.expect_same_on(["8:05", " 16:51:27.5", "12:10 AM", "12:10 pm", "9:30:10 PM", "", "?"])
        self.expect_refusals(["16h45", "8:61"], "a cell is not a time")

    def test_no_rows(self):
        for cells in (["a", "b"], ["2024-01-31", "2024-03-01"]):
            self.learn(cells * 9)
            (answers,) = self.exported("M").run(None, {"x": np.array([], object)})
            self.assertEqual(answers.shape, (0,))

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
        for model in range(4):
            with self.subTest(model):
                self.expect_same_numbers(model)
        refusal = self.run_program("tensorlite export 4 --onnx hashed.onnx", status=1)
        self.assertIn("the column 'shop' is hashed", refusal)
        self.assertFalse((self.folder / "hashed.onnx").exists())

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
                names = self.exported("M").get_modelmeta().custom_metadata_map["classes"]
                expected = ["left", "right"] if "side" in flags else ["down", "flat", "up"]
                self.assertEqual(json.loads(names), expected)
                np.testing.assert_allclose(
                    probabilities, ours[:, 1:].astype(float), rtol=1e-5, atol=1e-6
                )

    def test_safetensors_opens_the_weights(self):
        self.train("--target y --steps 1")
        weights = load_file(self.folder / "M/model.safetensors")
        self.assertEqual(weights["networks.0.layers.1.weight"].shape, (8, 16))
        self.assertEqual(weights["linear.weight"].dtype, np.float64)


unittest.main()
