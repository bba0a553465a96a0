"""Times unmodified programs on an NVIDIA GPU, plainly and under `copyplan run` and `trace`, against targets.

The sides of a row are alive together and take turns; the tables have their rounds' medians, after one to
warm up. The exit code is 1 if a target is missed, a result differs or a program fails.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import bench_run_trace
from bench_run_sides import Failed, Sides

PROGRAMS = Path(__file__).resolve().parent / "bench_run_programs"
BIN = Path(os.environ.get("COPYPLAN_BIN", PROGRAMS.parents[2] / "build" / "bin"))
MOST_PINNED = 128 << 20
UNITS = {"B": 1, "KB": 1e3, "MB": 1e6, "GB": 1e9, "KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30}
START_SECONDS, ROW_SECONDS = 120, 40


@dataclass
class Row:
    name: str
    title: str
    target: float | None
    rounds: int  # A row of one round is a check, and its time says nothing.
    function: str = ""  # The program's, for a round's copies. By default "step_" and the name.


# Rows that share imports share a process. Each program's first row is prepared while all of them start.
ROWS = {
    "new_memory.py": [
        Row(
            "first_round_trip",
            "PyTorch: a 2.2 GB model of 201 tensors, `.cuda().cpu()`",
            8,
            3,
            "step_round_trip",
        )
    ],
    "models.py": [
        Row("round_trip", "the same, repeated, so that malloc reuses its pages", 8, 5),
        Row("cpu_offload", "the same model, a forward pass under `accelerate.cpu_offload`", 4, 5),
        Row("from_pretrained", '`from_pretrained(device_map="cuda")`, repeated', 2.8, 5),
        Row("resnet", "ResNet-50 in bf16, on 8 fp32 batches of 128", 1.7, 11),
        Row("profiler", "torch.profiler records every byte of 64 MiB up and down", None, 1),
    ],
    "with_cupy.py": [Row("cupy_set", "CuPy `set`, 1 GiB", 6, 11), Row("cupy_get", "CuPy `get`, 1 GiB", 6, 3)],
    "with_jax.py": [Row("jax_put", "`jax.device_put`, 1 GiB", 6, 5)],
    "with_numba.py": [Row("numba_up", "Numba up, 1 GiB", 6, 5), Row("numba_down", "Numba down, 1 GiB", 6, 3)],
    "bench_run_static_cudart": [
        Row("cudart_up", "C++ with static cudart, 1 GiB up", 6, 5),
        Row("cudart_down", "the same, down into new memory", 6, 3),
        Row("cudart_down_again", "the same, down into memory in use", None, 3),
        Row("launches", "the same, 20,000 launches of an empty kernel", 0.98, 47),
        Row("launches_threaded", "the same, from four threads", 0.98, 47),
    ],
    "with_pyopencl.py": [Row("opencl_up", "PyOpenCL, 256 MiB up", 4, 7)],
    "nothing_to_gain.py": [
        Row("compiled", "`torch.compile`, 50 small batches", 0.98, 100),
        Row("items", "1,000 calls of `.item()`", 0.98, 100),
        Row("graphs", "50 replays of a CUDA graph with copies", 0.98, 100),
        Row("training", "training from pinned memory, a worker on each core", 0.98, 60),
    ],
}
NUMBA_TESTS = "numba_tests"


class Benchmark:
    def __init__(self, options, folder):
        self.logs = Path(options.logs or folder)
        self.logs.mkdir(parents=True, exist_ok=True)
        self.end, self.seconds = time.monotonic() + options.limit, options.seconds
        self.other = options.against
        self.environment = environment_for(options.device, Path(folder))
        self.profile = options.profile or export_profile(Path(folder))
        self.started, self.reports, self.traced, self.missed = [], {}, [], []

    def deadline(self, seconds):
        return min(time.monotonic() + seconds, self.end)

    def start(self, program, name, settings=None):
        command = [sys.executable, PROGRAMS / program] if program.endswith(".py") else [BIN / program]
        # Counting has a small cost of its own, which the rows with nothing to gain must not include.
        report = [] if program == "nothing_to_gain.py" else ["--report"]
        prefixes = {"plain": [], "run": [BIN / "copyplan", "run", *report, "--"]}
        if name != NUMBA_TESTS:
            options = ["--profile", self.profile, "-o", self.logs / f"{name}.trace"]
            prefixes["trace"] = [BIN / "copyplan", "trace", *options, "--"]
            if self.other:
                prefixes["other"] = [self.other, "run", *report, "--"]
        sides = Sides(command, prefixes, self.environment | (settings or {}), self.logs / name)
        self.started.append(sides)
        return sides

    def print_row(self, name, cells, met):
        print(f"| {' | '.join(cells)}{'' if met else ', **missed**'} |", flush=True)
        if not met:
            self.missed.append(name)

    def print_failure(self, name, title, error):
        self.print_row(name, [title, "", "", "", "", "failed"], met=False)
        print(f"{name}: {error}", file=sys.stderr, flush=True)

    def measure(self, sides, row):
        seconds = self.seconds if row.rounds > 1 else 0
        deadline = self.deadline(seconds + ROW_SECONDS)
        rounds = list(sides.take_turns(row.rounds + 1, seconds, deadline))
        plain, run, _, *other = (median(times[1:]) for times in rounds)
        sides.tell("checksum")
        checksums = sides.answers(deadline)
        agree = len(set(checksums)) == 1
        same = f"same ({checksums[0]})" if agree else f"**differ** ({', '.join(checksums)})"
        target = f"{row.target:g}x" if row.target else "none"
        figures = [f"{plain * 1e3:.1f}", f"{run * 1e3:.1f}", f"{plain / run:.3g}x"]
        figures[1] += "".join(f" ({seconds * 1e3:.1f})" for seconds in other)
        cells = [row.title, *(figures if row.rounds > 1 else [""] * 3), same, target]
        self.print_row(row.name, cells, agree and plain / run >= (row.target or 0))
        if row.rounds > 1:
            function, recording = row.function or f"step_{row.name}", Path(f"{sides.logs}.trace")
            self.traced.append(bench_run_trace.TracedRow(row.name, function, *rounds[:3], recording))

    def measure_all(self, program, rows, sides):
        """`sides` have prepared the first row. A failure may ruin a context, so new sides follow one."""
        for row in rows:
            try:
                if isinstance(sides, Failed):
                    raise sides
                if time.monotonic() >= self.end:
                    raise Failed("the time limit has passed")
                if row is not rows[0]:
                    sides = sides or self.start(program, row.name)
                    sides.tell(f"prepare {row.name}")
                    sides.answers(self.deadline(ROW_SECONDS))
                self.measure(sides, row)
            except Failed as error:
                self.print_failure(row.name, row.title, error)
                if isinstance(sides, Sides):
                    sides.end(patience=4)  # For the recording of its earlier rows.
                sides = None
        if sides:
            self.keep_report(program, sides)

    def keep_report(self, program, sides):
        output = sides.end(patience=10)[1]
        if (start := output.rfind("copyplan run:")) >= 0:
            self.reports[program] = output[start:].strip()

    def compare_tests(self, sides, deadline):
        title = "Numba's own tests, with rerouting forced: passed"
        try:
            plain, run = map(json.loads, sides.answers(deadline))
        except Failed as error:
            sides.end(patience=0)
            return self.print_failure(NUMBA_TESTS, title, error)
        self.keep_report(NUMBA_TESTS, sides)
        differing = sorted(test for test in plain | run if plain.get(test) != run.get(test))
        passed = [list(outcomes.values()).count("passed") for outcomes in (plain, run)]
        counts = [f"{count} of {len(plain)}" for count in passed]
        same = f"**differ** ({', '.join(differing[:10])})" if differing else "same"
        # Tests that all fail, or whose copies are all left alone, would agree and show nothing.
        telling = passed[0] > len(plain) / 2 and "run: rerouted" in self.reports.get(NUMBA_TESTS, "")
        self.print_row(NUMBA_TESTS, [title, *counts, "", same, "the same"], telling and not differing)

    def print_pinned(self):
        sizes = re.findall(r"[Pp]inned at most ([\d.]+) (\w+)", "\n".join(self.reports.values()))
        most = max((float(number) * UNITS[unit] for number, unit in sizes), default=None)
        measured = "unknown" if most is None else f"{most / (1 << 20):.0f} MiB"
        cells = ["the most that one process pinned", "", measured, "", "", f"{MOST_PINNED >> 20} MiB"]
        self.print_row("pinned", cells, most is not None and most <= MOST_PINNED)

    def run(self, chosen):
        selection = {program: [row for row in rows if row.name in chosen] for program, rows in ROWS.items()}
        selection = {program: rows for program, rows in selection.items() if rows}
        print("| Program | Plain, ms | Under `run`, ms | Speed | Results | Target |")
        print("|---|--:|--:|--:|---|---|", flush=True)

        # What is not timed happens at once, and is over before the first round.
        deadline = self.deadline(START_SECONDS)
        started = {program: self.start(program, rows[0].name) for program, rows in selection.items()}
        for program, sides in started.items():
            sides.tell(f"prepare {selection[program][0].name}")
        if NUMBA_TESTS in chosen:
            forced = {"COPYPLAN_RUN_FORCE": "1"}
            self.compare_tests(self.start("numba_tests.py", NUMBA_TESTS, forced), deadline)
        for program, sides in started.items():
            try:
                sides.answers(deadline)
            except Failed as error:
                sides.end(patience=0)
                started[program] = error

        for program, rows in selection.items():
            self.measure_all(program, rows, started[program])
        if self.reports:
            self.print_pinned()
        analyze = [BIN / "copyplan", "analyze", "--profile", self.profile]
        bench_run_trace.print_table(self.traced, analyze, self.print_row)


def export_profile(folder):
    """Now, since a probe must not run beside the rounds."""
    with (folder / "profile.json").open("w") as file:
        subprocess.run([BIN / "copyplan", "export"], stdout=file, check=True)
    return file.name


def environment_for(device, folder):
    environment = {
        **os.environ,
        "BENCH_DEVICE": device,
        "BENCH_FOLDER": str(folder),
        "HF_HUB_OFFLINE": "1",
        "PYTHONHASHSEED": "0",
        "TORCHINDUCTOR_COMPILE_THREADS": "1",  # A pool would still be starting during the rounds.
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",  # Or each JAX takes three quarters of the GPU.
    }
    if device == "cuda" and "OCL_ICD_VENDORS" not in environment:
        # Containers often have NVIDIA's OpenCL, and no file that names it.
        (folder / "vendors").mkdir()
        (folder / "vendors" / "nvidia.icd").write_text("libnvidia-opencl.so.1\n")
        environment["OCL_ICD_VENDORS"] = f"{folder}/vendors/"
    return environment


def main():
    names = [NUMBA_TESTS, *(row.name for rows in ROWS.values() for row in rows)]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"by default all: {', '.join(names)}")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda", help="cpu is a small dry run")
    parser.add_argument(
        "--limit", type=float, default=600, help="seconds after which the remaining rows fail"
    )
    parser.add_argument("--seconds", type=float, default=0, help="for at least how long a row takes turns")
    parser.add_argument(
        "--against", metavar="COPYPLAN", help="another build's command; its times are in brackets"
    )
    parser.add_argument("--logs", metavar="FOLDER", help="keep what each program printed, and the recordings")
    parser.add_argument("--profile", metavar="FILE", help="prices for `trace`; by default this host's export")
    options = parser.parse_args()
    if unknown := set(options.rows) - set(names):
        parser.error(f"no such row: {', '.join(sorted(unknown))}")

    start = time.monotonic()
    with tempfile.TemporaryDirectory(prefix="bench-run-") as folder:
        benchmark = Benchmark(options, folder)
        try:
            benchmark.run(options.rows or names)
        finally:
            for sides in benchmark.started:
                sides.end(patience=0)
    for program, report in benchmark.reports.items():
        print(f"\n{program}:\n\n```\n{report}\n```")
    print(f"\nIt took {time.monotonic() - start:.0f} s. Missed: {' '.join(benchmark.missed) or 'nothing'}")
    return int(bool(benchmark.missed))


if __name__ == "__main__":
    sys.exit(main())
