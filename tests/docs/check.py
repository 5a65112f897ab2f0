"""Compiles the manual's C++ and follows its links. Usage: check.py COMPILER [FLAG...]."""

import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

# What the fragments take as given. Each becomes the body of a function.
GIVEN = """
#include <tensorlite/interop/arrow.h>
#include <tensorlite/interop/dlpack.h>
#include <tensorlite/interop/eigen.h>
#include <tensorlite/tensorlite.h>
#include <iostream>
namespace tl = tensorlite;
extern int argc;
extern char** argv;
extern double accuracy;
extern std::int64_t steps;
extern std::vector<double> areas;
extern std::vector<std::string> towns;
extern std::vector<std::int64_t> frame_counts, letter_counts;
extern tl::Tensor x, y, frames, lengths, labels, label_lengths;
extern tl::Batch batch;
extern tl::Table table, train, test;
extern tl::Dataset data;
extern tl::DNNRegressor regressor;
extern tl::nn::Sequential model, mlp;
extern tl::nn::Conv1d conv;
extern tl::nn::BatchNorm norm;
extern tl::nn::LSTM lstm;
extern tl::nn::Linear head;
extern tl::Trainer trainer;
tl::Batch load(std::int64_t row);
tl::Tensor loss(const tl::nn::Sequential& net, const tl::Batch& rows);
"""


def compiles(source):
    command = [*sys.argv[1:], "-std=c++20", "-fsyntax-only", f"-I{ROOT}/include", "-xc++", "-"]
    return subprocess.run(command, input=source, text=True, check=False).returncode == 0


def sources():
    fragments = []
    for page in PAGES:
        text = page.read_text()
        for block in re.finditer(r"^```cpp\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
            line = text.count("\n", 0, block.start(1)) + 1
            code = f'\n#line {line} "{page}"\n{block[1]}'
            if "int main" in code:
                yield code
            else:
                result = "int" if "return 0;" in code else "void"
                fragments.append(f"{result} fragment{len(fragments)}() {{{code}throw 0;}}\n")
    assert len(fragments) > 10
    yield GIVEN + "".join(fragments)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links():
    for page in PAGES:
        prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                yield f"{page}: {path}#{anchor} leads nowhere"


faults = list(broken_links())
faults += ["Some code does not compile." for source in sources() if not compiles(source)]
sys.exit("\n".join(faults) or 0)
