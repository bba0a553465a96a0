"""Usage: tidy.py BUILD FILE…

Runs clang-tidy over the files, in parallel. Parsing the libraries' headers takes most of its time, so the
sources that the build compiles as one unit are checked as one too.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
HEADER_SUFFIXES = {".h", ".hpp", ".cuh"}

# clang cannot parse the headers of a CUDA toolkit newer than itself, so kernels are checked without them.
KERNEL_FLAGS = (
    *("-xcuda", "--cuda-host-only", "-nocudainc", "-nocudalib", "-Wno-unknown-cuda-version"),
    *("-include", str(ROOT / "scripts" / "kernel_builtins.inc")),
)

# The steps that the static analyzer may take from one function. Beyond these it is mostly inside the standard
# library's templates, and its default of 225,000 makes a whole run several times as long.
ANALYZER_FLAGS = ("-Xclang", "-analyzer-config", "-Xclang", "max-nodes=20000")

# Templates are checked where they are used. Most of the libraries' never are, and need no parsing.
PARSER_FLAGS = ("-fdelayed-template-parsing",)


@dataclass(frozen=True)
class Compilation:
    target: str  # Empty for a file that the build does not compile.
    flags: tuple[str, ...]
    output: str = ""


@dataclass
class Unit:
    compilation: Compilation
    files: list[Path] = field(default_factory=list)

    def name(self) -> str:
        place = self.files[0] if len(self.files) == 1 else Path(os.path.commonpath(self.files))
        return f"{place.relative_to(ROOT)} {self.compilation.target}".strip()


def sources_in(file: Path) -> list[Path]:
    """The file itself, or those that it includes if CMake generated it for a unity build."""
    if file.parent.name != "Unity":
        return [file]
    return [Path(name) for name in re.findall(r'#include "(.+)"', file.read_text())]


def read_compilations(build: Path) -> dict[Path, Compilation]:
    compilations: dict[Path, Compilation] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        output = words.index("-o")
        target = re.search(r"CMakeFiles/([^/]+)\.dir/", words[output + 1])
        # The compiler's own warnings are the build's business, and GCC's differ from clang's.
        flags = tuple(word for word in words[1:output] if not word.startswith("-W"))
        compilation = Compilation(target[1] if target else "", flags, words[output + 1])
        for source in sources_in(Path(entry["file"])):
            compilations.setdefault(source.resolve(), compilation)
    return compilations


def borrow_flags(file: Path, compilations: dict[Path, Compilation]) -> Compilation:
    """For a file outside the build, such as an example: every include path that any target has."""
    paths: dict[str, None] = {}
    for compilation in compilations.values():
        for before, flag in zip(("", *compilation.flags), compilation.flags, strict=False):
            if before == "-isystem":
                paths["-isystem" + flag] = None
            elif flag.startswith("-I"):
                paths[flag] = None
    language: tuple[str, ...] = ("-xc", "-std=c11") if file.suffix == ".c" else ("-xc++", "-std=c++20")
    if file.suffix in {".cu", ".cuh"}:
        language = (*KERNEL_FLAGS, "-std=c++17")
    return Compilation("", (*language, *paths))


def plan_units(files: list[Path], compilations: dict[Path, Compilation]) -> list[Unit]:
    readable = {*files, *(file for file in compilations if file.exists())}
    included = {
        Path(name).name
        for file in readable
        for name in re.findall(r'#\s*include\s*["<](.+?)[">]', file.read_text(errors="replace"))
    }
    units: dict[Path | Compilation, Unit] = {}
    for file in files:
        if file.suffix in HEADER_SUFFIXES and file.name in included:
            continue  # It is checked as part of the sources that include it.
        compilation = compilations.get(file) or borrow_flags(file, compilations)
        shared = compilation.target and file.suffix == ".cpp"
        units.setdefault(compilation if shared else file, Unit(compilation)).files.append(file)
    # The longest first, so that no core is left alone with it at the end.
    return sorted(units.values(), key=lambda unit: -sum(file.stat().st_size for file in unit.files))


def generate_headers(build: Path, units: list[Unit]) -> None:
    targets = sorted({unit.compilation.target for unit in units} - {""})
    if targets and (build / "build.ninja").exists():
        steps = [f"cmake_object_order_depends_target_{target}" for target in targets]
        subprocess.run(["ninja", "-C", str(build), "--quiet", *steps], check=True)


def check(unit: Unit, folder: Path) -> bool:
    main = unit.files[0]
    if len(unit.files) > 1:
        # The static analyzer skips included code, except for .cpp files in a unit with this name.
        main = folder / f"UnifiedSource-{re.sub(r'[^A-Za-z0-9]+', '-', unit.name())}-{main.stem}.cpp"
        main.write_text("".join(f'#include "{file}"\n' for file in unit.files))
    command = ["clang-tidy", "--quiet", f"--config-file={ROOT / '.clang-tidy'}", str(main), "--"]
    command += [*ANALYZER_FLAGS, *PARSER_FLAGS, *unit.compilation.flags]
    started = time.monotonic()
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    passed = result.returncode == 0
    verdict = f"{'ok' if passed else 'FAILED':6} {time.monotonic() - started:4.0f} s  {unit.name()}"
    print(verdict if passed else f"{verdict}\n{result.stdout}{result.stderr}", flush=True)
    return passed


def main() -> int:
    build = Path(sys.argv[1]).resolve()
    units = plan_units([Path(name).resolve() for name in sys.argv[2:]], read_compilations(build))
    generate_headers(build, units)
    folder = build / "tidy"
    folder.mkdir(exist_ok=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(lambda unit: check(unit, folder), units))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
