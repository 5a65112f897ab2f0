"""The code blocks of the README and the manual, and small files for their examples to read."""

import csv
import random
import re
import shutil
import struct
import textwrap
import wave
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCED = re.compile(r"^( *)(```+|~~~+)([^\n]*)\n(.*?)^ *\2 *$", re.MULTILINE | re.DOTALL)


@dataclass
class Block:
    page: str
    line: int
    language: str
    code: str
    is_indented: bool

    def __str__(self):
        return f"{self.page}:{self.line}"


def blocks(page):
    text = page.read_text()
    for found in FENCED.finditer(text):
        line = text.count("\n", 0, found.start()) + 1
        yield Block(page.name, line, found[3].strip(), textwrap.dedent(found[4]), bool(found[1]))


def write_csv(path, rows):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)


def write_tables(folder):
    """Every CSV file that an example names. The diamonds are a sample, to keep the runs short."""
    chance = random.Random(0)
    with (ROOT / "data/diamonds.csv").open() as file:
        diamonds = list(csv.DictReader(file))
    houses, policies = [], []
    for _ in range(200):
        area, town = round(chance.uniform(30, 200), 1), chance.choice(["Leeds", "York", "Bath"])
        price = area * (3 if town == "Bath" else 2) + chance.gauss(0, 40)
        houses.append({"area": area, "town": town, "price": round(price, 1)})
        years, age = round(chance.uniform(0.5, 3), 2), chance.randint(18, 80)
        policies.append({"age": age, "years": years, "claims": int(years * chance.expovariate(1))})
    new = [
        {**diamonds[row], **houses[row], "order": f"A{row}", "house_id": row} for row in range(5)
    ]
    for row in new:
        del row["price"]

    (folder / "data").mkdir()
    write_csv(folder / "data/diamonds.csv", diamonds[:10] + diamonds[10::300])
    write_csv(folder / "held-out.csv", diamonds[11::1000])
    write_csv(folder / "houses.csv", houses)
    write_csv(folder / "policies.csv", policies)
    write_csv(folder / "new.csv", new)


def write_recordings(folder):
    folder.mkdir(parents=True)
    for digit in range(10):
        for index in 0, 5, 6, 7, 8:  # Those below 5 are the test set.
            with wave.open(str(folder / f"{digit}_noise_{index}.wav"), "wb") as file:
                file.setparams((1, 2, 8000, 0, "NONE", ""))
                file.writeframes(random.Random(digit).randbytes(4000))


def write_images(folder):
    folder.mkdir()
    for part in "train", "t10k":
        pixels = struct.pack(">4I", 0x803, 64, 28, 28) + random.Random(0).randbytes(64 * 28 * 28)
        (folder / f"{part}-images-idx3-ubyte").write_bytes(pixels)
        labels = struct.pack(">2I", 0x801, 64) + bytes(row % 10 for row in range(64))
        (folder / f"{part}-labels-idx1-ubyte").write_bytes(labels)


def write_fixtures(folder):
    write_tables(folder)
    # The houses of houses.csv and new.csv, as pyarrow wrote them.
    for name in "houses.parquet", "new.parquet":
        shutil.copy(Path(__file__).with_name(name), folder)
    write_recordings(folder / "free-spoken-digit-dataset/recordings")
    (folder / "recordings").symlink_to("free-spoken-digit-dataset/recordings")
    write_images(folder / "fashion")
    (folder / "input.txt").write_text("ROMEO: But soft, what light through yonder window?\n" * 100)
