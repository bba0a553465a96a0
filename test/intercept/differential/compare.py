"""Runs seeded random programs plainly, under `run` and under `trace`, and lists where they differ."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
BUILD = Path(os.environ.get("COPYPLAN_BUILD", ROOT / "build"))
COMMAND = Path(os.environ.get("COPYPLAN_COMMAND", BUILD / "bin/copyplan"))

RUN = [COMMAND, "run", "--report", "--json", "--"]
TRACE = [COMMAND, "trace", "--json", "--profile", ROOT / "test/profiles/nvidia.json", "--"]
FORCED = {"COPYPLAN_RUN_FORCE": "1"}
WAYS = {
    "plain": ([], {}),
    "forced": (RUN, FORCED),
    "small ring": (RUN, FORCED | {"COPYPLAN_PIN_BUDGET": "8MiB"}),
    "run": (RUN, {}),
    "trace": (TRACE, {}),
}


class NoDevice(Exception):
    pass


@dataclass
class Comparison:
    programs: int = 0
    faults: list = field(default_factory=list)
    rerouted: Counter = field(default_factory=Counter)  # Calls, by way and direction.


def transcripts(api, way, first, count, episode):
    """What each program printed, and the report."""
    prefix, variables = WAYS[way]
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("COPYPLAN_")}
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run(
            [*prefix, BUILD / f"bin/random_{api}", str(first), str(count), episode],
            env=inherited | variables | {"COPYPLAN_DB": f"{folder}/absent.db"},
            capture_output=True,
            text=True,
            check=False,
        )
    if done.returncode == 77:
        raise NoDevice
    programs = done.stdout.split("program ")[1:]
    if done.returncode:
        programs[-1:] = [
            f"{''.join(programs[-1:])}WRONG: it ended with {done.returncode}: {done.stderr[:300]}"
        ]
    return programs, json.loads(done.stderr.splitlines()[-1]) if prefix is RUN else None


def compare(api, first, count, episode="", ways=tuple(WAYS), jobs=1):
    share = -(-count // jobs)
    parts = [(start, min(share, first + count - start)) for start in range(first, first + count, share)]
    tasks = [(way, *part) for way in ways for part in parts]
    with ThreadPoolExecutor(jobs) as pool:
        results = dict(
            zip(tasks, pool.map(lambda task: transcripts(api, *task, episode), tasks), strict=True)
        )
    found = Comparison(sum(len(results[("plain", *part)][0]) for part in parts))
    for (way, *part), (programs, report) in results.items():
        for program, plain in zip(programs, results[("plain", *part)][0], strict=False):
            seed, *lines = program.splitlines()
            pairs = zip([*lines, ""], [*plain.splitlines()[1:], ""], strict=False)
            if wrong := [pair for pair in pairs if pair[0] != pair[1] or "WRONG" in pair[0]]:
                found.faults.append(f"program {seed}, {way}: {wrong[0][0]}\n  plainly: {wrong[0][1]}")
        for direction, tally in report["rerouted"].items() if report else ():
            found.rerouted[way, direction] += tally["calls"]
        found.faults += [f"{way}: {failure}" for failure in (report or {}).get("failures", [])]
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("api", choices=["cuda", "opencl"])
    parser.add_argument("count", type=int, help="how many programs")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--episode", default="", help="only threads, race, held, capture or memory")
    parser.add_argument("--jobs", type=int, default=1, help="processes at once")
    options = parser.parse_args()
    found = compare(options.api, options.first, options.count, options.episode, jobs=options.jobs)
    print(*found.faults, sep="\n")
    for (way, direction), calls in found.rerouted.items():
        print(f"{way}: {calls} copies rerouted {direction}")
    print(f"{found.programs} programs, {len(found.faults)} differences")
    return int(bool(found.faults))


if __name__ == "__main__":
    sys.exit(main())
