"""Runs the manual's shell commands, and fails on a code block that no test covers.

Usage: commands.py BIN_FOLDER [--without 'parquet cluster PROGRAM...'] [--pages FILE...]

Each page gets a scratch folder with small data files, and its commands run there in order. A `text`
block that follows an `sh` block is its output, and has to match but for the numbers.
"""

import argparse
import functools
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from manual import PAGES, ROOT, blocks, write_fixtures
from python_blocks import GIVEN

# The commands that cannot run in a test, by the reason. `inspect` checks what it can of them.
NOT_RUN = {
    "other hosts": r"--chief|--ps_hosts|--worker_hosts|^export TENSORLITE_TOKEN=",
    # scripts/soak-packages takes these from the page, and runs them.
    "a package": r"dist/tensorlite|^mkdir -p ~/.local$",
    "a download": r"^(git clone|curl|pip install|sudo apt-get install) ",
    "a downloaded model": r"^python examples/fine_tune/export\.py |^build/bin/fine_tune",
    "a whole build, or all its tests": (
        r"^(scripts/(demo|build|test|package|soak-\w+)\b|cmake --|ctest --preset )"
    ),
    "a real GPU": r"^scripts/check-gpu|^tar xf check-gpu|^check-gpu/run",
    "a long benchmark": r"^(sudo )?benchmarks/\w+\.py ",
}
# Any other command runs, and has to start so. A new tool is refused until it is in either list.
RUN = r"(TENSORLITE_\w+=\S+ )*(tensorlite\w*|build/bin/\w+|head|printf) "

# Commands that run with a change, as (pattern, replacement). Long runs are cut short, and a GPU is
# the stand-in.
CHANGES = [
    (r"^tensorlite (train .*--devices cuda.*)", r"tensorlite_cli_standin \1 --steps 3"),
    (r"^(tensorlite (compare|launch) (?!.*--steps).*)", r"\1 --steps 8"),
    (r"^(tensorlite train .*--hidden (?!.*--steps).*)", r"\1 --steps 8"),
    (r"^(build/bin/(speech|images|language_model)\b(?!.*--steps).*)", r"\1 --steps 2"),
    (r"^(build/bin/images\b.*)", r"\1 --data_dir fashion"),
    (r"^(build/bin/train_step(?!.*--seconds).*)", r"\1 --seconds 0"),
]

# What a page takes as done before its first command.
BEFORE = {"deploying.md": "tensorlite train houses.csv --target price --steps 8 --model-dir model"}

# `text` blocks that quote the source: the file, and the words that both have to hold.
QUOTES = {
    "architecture.md": ("src/core/ops/elementwise.def", "(atan2, 2, broadcast, real, 20,"),
    "report.md": ("src/train/report/rules.cpp", "of each step waits for the network"),
}
# Files that an earlier command of the manual makes, and what they are a copy of.
MADE = {"check-gpu/run": "scripts/check-gpu"}


class Fault(Exception):
    pass


def require(condition, message):
    if not condition:
        raise Fault(message)


def shell(script, folder, *flags):
    """Returns all that the script prints. No cluster's or GPU's variables reach it."""
    environment = {name: os.environ[name] for name in ("LD_LIBRARY_PATH",) if name in os.environ}
    environment |= {"PATH": f"{options.bin}:{os.environ['PATH']}", "HOME": str(folder)}
    with subprocess.Popen(
        ["bash", "-euo", "pipefail", *flags, "-c", script],
        cwd=folder,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            output = process.communicate(timeout=120)[0]
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGTERM)
            raise Fault(f"`{script}` does not end") from None
    require(process.returncode == 0, f"`{script}` exits with {process.returncode}:\n{output}")
    return output


@functools.cache
def text_of(*patterns):
    paths = [path for pattern in patterns for path in ROOT.glob(pattern) if path.is_file()]
    return "\n".join(path.read_text(errors="replace") for path in paths if path.suffix != ".pyc")


def has_word(text, word):
    return re.search(rf"(?<![\w-]){re.escape(word)}(?![\w-])", text) is not None


def help_of(program, arguments):
    """The text that lists a program's flags, or None if it is not on this machine."""
    name = program.removeprefix("build/bin/")
    if name in options.without:
        return None
    if name == "tensorlite":
        require(has_word(shell("tensorlite --help", ROOT), arguments[0]), "no such command")
        return shell(f"tensorlite {shlex.quote(arguments[0])} --help", ROOT)
    if program.startswith("build/bin/"):
        return shell(f"{name} --help", ROOT)
    if "/" in program:
        script = ROOT / MADE.get(program, program)
        require(script.is_file(), f"there is no {program}")
        require(os.access(script, os.X_OK), f"{program} is not executable")
        # Some scripts have no --help, and would start a build.
        is_safe = re.search(r"== --help|argparse", script.read_text())
        return shell(f"{shlex.quote(str(script))} --help", ROOT) if is_safe else script.read_text()
    if arguments[:1] == ["--install"]:  # It prints its flags, and fails.
        return shell("cmake --install || true", ROOT)
    asks = {"git": "git clone -h || true", "curl": "curl --help all", "pip": "pip install --help"}
    return shell(asks.get(program, f"{program} --help"), ROOT) if shutil.which(program) else None


def inspect(words):
    """Checks a command without running it: its program, its flags and what it names."""
    program, *arguments = words[1:] if words[0] == "sudo" else words
    if program == "export" or "=" in program:
        name = (arguments or [program])[0].split("=")[0]
        require(name.islower() or has_word(text_of("src/**/*.cpp"), name), f"nothing reads {name}")
        return
    if program == "python":  # Its imports are not installed, so it cannot give its help.
        listed = text_of(arguments[0])
        require(listed, f"there is no {arguments[0]}")
        compile(listed, arguments[0], "exec")
    elif program == "apt-get":
        listed = ""
    else:
        listed = help_of(program, arguments)
    if "--" in arguments:
        arguments, inner = (
            arguments[: arguments.index("--")],
            arguments[arguments.index("--") + 1 :],
        )
        if inner != ["COMMAND..."]:
            inspect(inner)

    build = text_of("CMakeLists.txt", "cmake/*", "src/**/CMakeLists.txt", "tests/**/CMakeLists.txt")
    for before, word in zip([program, *arguments], arguments, strict=False):
        if word.startswith("-DTENSORLITE"):
            require(has_word(build, word[2:].split("=")[0]), f"CMake has no option for {word}")
        elif word.startswith("-"):
            flag = word.split("=")[0]
            is_listed = listed is None or has_word(listed.replace("[no-]", ""), flag)
            require(is_listed, f"{program} lists no flag {flag}")
            if flag.endswith("_hosts"):
                require(re.fullmatch(r"--\w+=([\w.-]+:\d+(,|$))+", word), f"{word} is malformed")
        elif before == "--preset":
            presets = json.loads(text_of("CMakePresets.json"))["configurePresets"]
            require(word in [preset["name"] for preset in presets], f"there is no preset {word}")
        elif before == "-L" and program == "ctest":
            require(has_word(build, f"LABELS {word}"), f"no test has the label {word}")
        elif "dist/" in word:
            packages = text_of("scripts/package")
            require(
                re.search(rf"[{{,]{word.split('*.')[1]}[,}}]", packages), f"nothing makes {word}"
            )
        elif program in ("pip", "apt-get", "git") and word not in ("install", "clone", "."):
            users = text_of("scripts/*", "examples/**/*", "pyproject.toml")
            require(has_word(users, word.split("[")[0]), f"no script or example asks for {word}")


def commands(block):
    """The block's commands as (text, words), without comments and with variables filled in."""
    variables = {}
    for line in re.sub(r"\s*\\\n\s*", " ", block.code).splitlines():
        line = re.sub(r"(^|\s+)#.*", "", line)
        for text in filter(None, re.split(r"\s+&&\s+", line)):
            for name, value in variables.items():
                text = text.replace(f"${name}", value)
            words = shlex.split(text)
            if len(words) == 1 and "=" in words[0]:
                variables.update([words[0].split("=", 1)])
            yield text, words


def is_built(command):
    needs = set(re.findall(r"(?:build/bin/|^)(\w+)", command))
    needs |= {"parquet"} if ".parquet" in command else set()
    needs |= {"cluster"} if "tensorlite launch" in command else set()
    return not needs & set(options.without)


def run(block, folder):
    shell(block.code, folder, "-n")
    output = ""
    for text, words in commands(block):
        changed = functools.reduce(lambda text, change: re.sub(*change, text), CHANGES, text)
        reasons = [reason for reason, pattern in NOT_RUN.items() if re.search(pattern, text)]
        if reasons or not is_built(changed):
            print(f"{block}: not run, as it needs {(reasons or ['a fuller build'])[0]}: {text}")
            if reasons or not text.startswith("tensorlite launch"):
                inspect(words)
        else:
            is_known = all(re.match(RUN, part) for part in re.split(r"\s*[|;]+\s*", changed))
            require(is_known, f"`{text}` is in neither RUN nor NOT_RUN of {__file__}")
            print(f"{block}: {changed}")
            output += shell(changed, folder)
    return output


def without_numbers(text):
    text = re.sub(r"-?\d[\d.]*(e-?\d+)?", "0", text)
    return [" ".join(line.split()) for line in text.splitlines()]


def check_text(block, output):
    if block.page in QUOTES:
        path, words = QUOTES[block.page]
        if words in block.code:
            require(words in text_of(path), f"{path} no longer has '{words}'")
            return
    require(output is not None, "this text follows no command, and is not in QUOTES")
    for line in without_numbers(block.code):
        require(line in without_numbers(output), f"'{line}' is not in the output:\n{output}")


def cmake_calls(text):
    return [(name, words.split()) for name, words in re.findall(r"(\w+)\(([^)]*)\)", text)]


def check_cmake(block):
    """tests/packaging/run builds its projects, so each call has to be one that they make."""
    built = cmake_calls(re.sub(r"#.*", "", text_of("tests/packaging/*/CMakeLists.txt")))
    calls = cmake_calls(re.sub(r"#.*", "", block.code))
    require(calls, "there is no CMake call here")
    for name, words in calls:
        if name in ("project", "add_executable"):  # Their words are the application's own.
            continue
        if name == "set" and words[0].startswith("TENSORLITE_"):
            require(has_word(text_of("CMakeLists.txt", "cmake/*"), words[0]), f"no {words[0]}")
            continue
        if name == "FetchContent_Declare":
            words = [words[0], *words[1::2]]  # The keywords, without their values.
        elif name == "target_link_libraries":
            words = words[1:]
        is_made = any(name == other and set(words) <= set(known) for other, known in built)
        require(is_made, f"no project in tests/packaging calls {name} with {' '.join(words)}")


def check(block, folder, output):
    """Returns what an `sh` block printed, for the block after it."""
    match block.language:
        case "sh":
            return run(block, folder)
        case "text":
            check_text(block, output)
        case "cmake":
            check_cmake(block)
        case "cpp":
            require(not block.is_indented, "check.py compiles no block that is indented")
        case "python":
            compile(block.code, str(block), "exec")
            # The Python package's tests run those that import it.
            is_run = block.page in GIVEN or re.search(r"(import|from) tensorlite", block.code)
            require(is_run, "it does not import tensorlite, and python_blocks.py does not run it")
        case _:
            raise Fault(f"no test covers a block in the language '{block.language}'")
    return None


def faults_of(page):
    faults, output = [], None
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_fixtures(folder)
        (folder / "build").mkdir()
        (folder / "build/bin").symlink_to(options.bin)
        shell(BEFORE.get(page.name, ""), folder)
        for block in blocks(page):
            try:
                output = check(block, folder, output)
            except (Fault, SyntaxError) as fault:
                faults.append(f"{block}: {fault}")
                output = None
    return faults


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("bin", type=lambda path: Path(path).resolve())
parser.add_argument("--without", type=str.split, default=[], help="what this build lacks")
parser.add_argument("--pages", nargs="+", type=Path, default=PAGES, help="default: all")
options = parser.parse_args()
with ThreadPoolExecutor(2) as pool:
    sys.exit("\n".join(sum(pool.map(faults_of, options.pages), [])) or 0)
