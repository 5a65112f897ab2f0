"""The command reads what pyarrow writes, and the reverse. Usage: pyarrow_files.py COMMAND."""

import csv
import datetime as dt
import gzip
import io
import json
import random
import subprocess
import sys
import tempfile
import unittest
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

COMMAND = Path(sys.argv.pop(1)).resolve()
ROWS = 300
TRAIN = "--target y --hidden 8 --steps 20 --batch-size 32 --threads 1 --json"


def every_type():
    draw = random.Random(1)

    def column(kind, value):
        return pa.array([None if draw.random() < 0.1 else value() for _ in range(ROWS)], kind)

    def moment(digits):
        return lambda: draw.randrange(1_600_000_000 * 10**digits, 1_700_000_000 * 10**digits)

    def word():
        return draw.choice(["a", "Köln", "two, words", "a text of over twelve bytes"])

    columns = {}
    for bits in (8, 16, 32, 64):
        top = 2 ** (bits - 1)
        columns[f"i{bits}"] = column(f"int{bits}", lambda top=top: draw.randrange(-top, top))
        columns[f"u{bits}"] = column(f"uint{bits}", lambda top=top: draw.randrange(2 * top))
    for unit, digits in {"s": 0, "ms": 3, "us": 6, "ns": 9}.items():
        columns[f"at_{unit}"] = column(pa.timestamp(unit), moment(digits))
        clock = pa.time32(unit) if digits < 6 else pa.time64(unit)
        columns[f"time_{unit}"] = column(clock, lambda n=digits: draw.randrange(86400 * 10**n))
    for zone in ("UTC", "Europe/Paris", "-03:30"):
        columns[f"in_{zone}"] = column(pa.timestamp("us", zone), moment(6))
    columns |= {
        "f16": column("float32", lambda: draw.randrange(-64, 64) / 8).cast("float16"),
        "f32": column("float32", draw.random),
        "f64": column("float64", lambda: draw.gauss(0, 1e5)),
        "cents": column(
            pa.decimal128(9, 2), lambda: Decimal(draw.randrange(-(10**8), 10**8)) / 100
        ),
        "small": column(pa.decimal32(4, 1), lambda: Decimal(draw.randrange(-999, 999)) / 10),
        "wide": column(pa.decimal256(50, 3), lambda: Decimal(draw.randrange(10**25)) / 1000),
        "flag": column("bool", lambda: draw.random() < 0.5),
        "text": column("string", word),
        "large": column("large_string", word),
        "coded": column("string", word).dictionary_encode(),
        "zip": column("string", lambda: draw.choice(["007", "01234", "90210"])),
        "code": column("int64", lambda: 2**60 + draw.randrange(4)),
        "day": column("date32", lambda: draw.randrange(-400, 20000)),
        "day64": column("date64", lambda: dt.date(2024, 1, 1) + dt.timedelta(draw.randrange(400))),
        "wait": column(pa.duration("s"), lambda: draw.randrange(10**6)),
        "nothing": pa.nulls(ROWS),
        "y": pa.array([draw.random() for _ in range(ROWS)]),
    }
    return pa.table(columns)


TABLE = every_type()


class Case(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        scratch = tempfile.TemporaryDirectory()
        cls.addClassCleanup(scratch.cleanup)
        cls.folder = Path(scratch.name)
        pyarrow.csv.write_csv(TABLE, cls.folder / "all.csv")
        pq.write_table(TABLE, cls.folder / "all.parquet")
        cls.expected = json.loads(cls.call(f"train all.csv {TRAIN} --model-dir M").stdout)

    @classmethod
    def call(cls, line, given=b""):
        words = [COMMAND, *line.split()]
        return subprocess.run(words, cwd=cls.folder, input=given, capture_output=True, check=False)

    def output(self, line, given=b""):
        done = self.call(line, given)
        self.assertEqual(done.returncode, 0, done.stderr)
        return done.stdout.decode()

    def refusal(self, line, status=1):
        done = self.call(line)
        self.assertEqual((done.returncode, done.stdout), (status, b""), done.stderr)
        return done.stderr.decode()

    def write(self, table, name="t.parquet", **settings):
        pq.write_table(table, self.folder / name, **settings)
        return name

    def expect_same_model(self, files, given=b""):
        result = json.loads(self.output(f"train {files} {TRAIN}", given))
        for field in ("fingerprint", "metrics", "train_rows"):
            self.assertEqual(result[field], self.expected[field])


class Reading(Case):
    def test_each_codec_and_layout_gives_the_model_of_the_csv(self):
        encodings = {
            "i32": "DELTA_BINARY_PACKED",
            "at_us": "DELTA_BINARY_PACKED",
            "f32": "BYTE_STREAM_SPLIT",
            "f64": "BYTE_STREAM_SPLIT",
            "text": "DELTA_BYTE_ARRAY",
            "large": "DELTA_LENGTH_BYTE_ARRAY",
            "flag": "RLE",
        }
        for settings in [
            *(
                {"compression": each}
                for each in ("none", "snappy", "gzip", "brotli", "lz4", "zstd")
            ),
            {"use_dictionary": False},
            {"use_dictionary": False, "column_encoding": encodings},
            {"data_page_version": "2.0", "write_page_checksum": True},
            {"row_group_size": 7, "data_page_size": 16, "write_batch_size": 3},
            {"dictionary_pagesize_limit": 16, "write_batch_size": 2},
            {"store_decimal_as_integer": True},
        ]:
            with self.subTest(settings):
                self.expect_same_model(self.write(TABLE, **settings))

    def test_string_views_too(self):
        at = TABLE.column_names.index("text")
        views = pa.array(TABLE["text"].to_pylist(), pa.string_view())
        self.expect_same_model(self.write(TABLE.set_column(at, "text", views)))

    def test_the_timestamps_of_old_writers(self):
        table = TABLE.select(["at_ns", "at_s"])
        old = self.write(table, "old.parquet", use_deprecated_int96_timestamps=True)
        self.assertEqual(
            self.output(f"inspect {old} --json"), self.output(f"inspect {self.write(table)} --json")
        )

    def test_shards_pipes_and_gzip(self):
        self.write(TABLE[:100], "a.parquet")
        self.write(TABLE[100:100], "b.parquet")
        self.write(TABLE[100:].select(TABLE.column_names[::-1]), "c.parquet")
        self.expect_same_model("a.parquet b.parquet c.parquet")
        whole = (self.folder / "all.parquet").read_bytes()
        self.expect_same_model("-", whole)
        self.expect_same_model("-", gzip.compress(whole))

    def test_a_model_of_either_format_predicts_the_other(self):
        self.output(f"train all.parquet {TRAIN} --test all.csv --model-dir P")
        for line in ("predict M {}", "predict P {}", "evaluate M {} --json"):
            self.assertEqual(
                self.output(line.format("all.parquet")), self.output(line.format("all.csv"))
            )

    def test_columns_too_many_to_hold_open_keep_their_rows(self):
        rows = 140_000  # Of 8 bytes: over the size at which a column counts in full.
        numbers = pa.array([row * row % 1009 / 7 for row in range(rows + 40)])
        table = pa.table({f"c{c}": numbers[c : c + rows] for c in range(40)})
        self.write(table, use_dictionary=False, compression="none")
        self.write(table[:100], "few.parquet")
        self.output("train few.parquet --target c0 --hidden 2 --steps 1 --model-dir W")
        self.output("predict W t.parquet --id c1,c39 --table-memory 1 --output out.parquet")
        ids = pq.read_table(self.folder / "out.parquet", columns=["c1", "c39"])
        self.assertTrue(ids.equals(table.select(["c1", "c39"])))

    def test_strings_stay_categories_unless_they_are_named(self):
        self.write(pa.table({"n": ["1", "2"], "day": ["2024-01-31", "2024-02-01"]}))
        self.assertIn(b"'day' is stored as strings", self.call("inspect t.parquet").stderr)
        for flags, kinds in {
            "": ["categorical", "categorical"],
            "--numeric n --dates day": ["numeric", "date"],
        }.items():
            columns = json.loads(self.output(f"inspect t.parquet --json {flags}"))["columns"]
            self.assertEqual([column["kind"] for column in columns], kinds)

    def test_a_nested_or_binary_column_is_named_or_left_out(self):
        for cell, kind, words in [
            ([1, 2], None, "is nested"),
            ({"a": 1, "b": "x"}, None, "is nested"),
            ([("k", 1)], pa.map_(pa.string(), pa.int8()), "is nested"),
            (b"\xff", None, "holds binary"),
        ]:
            with self.subTest(cell):
                self.write(TABLE.add_column(1, "odd", pa.array([cell] * ROWS, kind)))
                self.assertIn(f"t.parquet: column 'odd' {words}", self.refusal("inspect t.parquet"))
                self.expect_same_model("t.parquet --ignore odd")
                self.assertEqual(len(self.output("predict M t.parquet").splitlines()), ROWS + 1)

    def test_a_damaged_file_is_named(self):
        self.write(TABLE, write_page_checksum=True)
        whole = (self.folder / "t.parquet").read_bytes()
        for damaged in (
            whole[: len(whole) // 2],
            whole[:-1],
            whole[:100] + bytes([whole[100] ^ 1]) + whole[101:],
            whole[:-8] + b"\xff\xff\xff\x7fPAR1",
        ):
            (self.folder / "bad.parquet").write_bytes(damaged)
            message = self.refusal("inspect bad.parquet")
            self.assertIn("bad.parquet: the Parquet file is damaged", message)


class Writing(Case):
    def test_parquet_has_the_numbers_of_the_csv(self):
        self.output("train all.parquet --target y --hidden 4 --ignore nothing --model-dir I")
        self.output(f"train all.parquet {TRAIN.replace(' y ', ' text ')} --model-dir C")
        few = self.write(TABLE[:5])
        for line in (f"predict I {few} --interval 0.8 --explain", f"predict C {few} --explain"):
            printed = self.output(line)
            self.assertEqual(self.output(f"{line} --output out.csv"), "")
            self.assertEqual((self.folder / "out.csv").read_text(), printed)
            self.output(f"{line} --output out.parquet")
            table = pq.read_table(self.folder / "out.parquet")
            names, *rows = csv.reader(io.StringIO(printed))
            self.assertEqual(table.column_names, names)
            for values, cells in zip(table.to_pylist(), rows, strict=True):
                values = list(values.values())
                self.assertEqual(values, [type(v)(c) for v, c in zip(values, cells, strict=True)])

    def test_ids_keep_their_values_and_types(self):
        as_text = ("large", "coded", "f16", "wait", "nothing")
        ids = [name for name in TABLE.column_names if name not in as_text]
        self.output(f"predict M all.parquet --id {','.join(ids)},coded --output out.parquet")
        ours, theirs = (
            pq.read_table(self.folder / each) for each in ("out.parquet", "all.parquet")
        )
        for name in ids:
            self.assertTrue(ours[name].equals(theirs[name]), name)
        self.assertEqual(ours["coded"].to_pylist(), TABLE["coded"].to_pylist())

    def test_ids_are_exact_between_the_formats(self):
        texts = {name: TABLE[name].cast("string").to_pylist() for name in ("u64", "zip", "wide")}
        self.output("predict M all.csv --id u64,zip,wide --output out.parquet")
        self.assertEqual(
            pq.read_table(self.folder / "out.parquet").select(texts).to_pydict(), texts
        )
        printed = self.output("predict M all.parquet --id u64,zip,wide")
        rows = list(csv.DictReader(io.StringIO(printed)))
        self.assertEqual({name: [row[name] or None for row in rows] for name in texts}, texts)

    def test_no_rows_give_just_the_columns(self):
        self.output(f"predict M {self.write(TABLE[:0])} --id i64 --output out.parquet")
        table = pq.read_table(self.folder / "out.parquet")
        self.assertEqual((table.num_rows, table.schema.types), (0, [pa.float64(), pa.int64()]))

    def test_a_failed_run_keeps_the_old_output(self):
        self.write(TABLE.append_column("prediction", TABLE["y"]))
        (self.folder / "old.parquet").write_text("old")
        message = self.refusal("predict M t.parquet --id prediction --output old.parquet")
        self.assertIn("two columns would be named 'prediction'", message)
        self.assertEqual([each.read_text() for each in self.folder.glob("old.parquet*")], ["old"])


unittest.main()
