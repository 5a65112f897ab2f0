import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="session")
def diamonds():
    """Every 100th row, so that the index is not a plain count."""
    return pd.read_csv(ROOT / "data/diamonds.csv").sample(frac=0.01, random_state=0)


@pytest.fixture(scope="session")
def command():
    def run(*arguments):
        words = [sys.executable, "-m", "tensorlite", *map(str, arguments)]
        return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True).stdout

    return run
