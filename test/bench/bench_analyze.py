"""The time and memory in which `copyplan analyze` reads large PyTorch profiles, beside Python's json.load.

It exits with 1 if a target is missed. The profiles are written to $TMPDIR, one at a time.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("COPYPLAN_BIN", ROOT / "build" / "bin"))
MOST_MEMORY = 200e6
MOST_GROWTH = 1.5  # Of the time for each byte, from the small file to one ten times as large.
COPY_SIZE = 4096

HEAD = '{"schemaVersion": 1, "deviceProperties": [{"id": 0, "name": "NVIDIA H200"}], "traceEvents": ['
TAIL = '\n  {"name": "process_name", "ph": "M", "pid": 9, "tid": 0, "args": {"name": "python3"}}]}'


def event(category, name, start, length, step, extra=""):
    pid, tid = (0, 7) if category in ("kernel", "gpu_memcpy") else (9, 9)
    return f"""
  {{
    "ph": "X", "cat": "{category}", "name": "{name}", "pid": {pid}, "tid": {tid},
    "ts": {4203669603000 + step * 100 + start}.125, "dur": {length}.5,
    "args": {{
      "External id": {step}{extra}
    }}
  }},"""


def copy(step):
    return f', "device": 0, "correlation": {2 * step}, "bytes": {COPY_SIZE}'


def launch(step):
    return f', "device": 0, "correlation": {2 * step + 1}'


# Each writes one kind of event for a step. As in PyTorch's files, all of a kind come before any of the next.
COPYING = [
    lambda step: event("gpu_memcpy", "Memcpy HtoD (Pageable -> Device)", 10, 2, step, copy(step)),
    lambda step: event("cuda_runtime", "cudaMemcpyAsync", 5, 8, step, copy(step)),
]
PROGRAMS = {
    "training": [
        lambda step: "".join(event("cpu_op", f"aten::op{i}", i, 50 - 2 * i, step) for i in range(4)),
        lambda step: event("python_function", f"model.py({step % 90}): forward", 0, 60, step),
        lambda step: event("python_function", "torch/nn/modules/module.py(1779): _call_impl", 1, 55, step),
        lambda step: event("kernel", "sm90_xmma_gemm_bf16bf16_bf16f32_f32_tn_n", 30, 40, step, launch(step)),
        lambda step: event("cuda_runtime", "cudaLaunchKernel", 20, 5, step, launch(step)),
        *COPYING,
    ],
    "only copies, each at a new site": [
        lambda step: event("user_annotation", f"request{step}", 0, 60, step),
        *COPYING,
    ],
}


def write_profile(path, writers, size):
    steps = int(size / sum(len(write(100_000)) for write in writers))
    with path.open("w") as file:
        file.write(HEAD)
        for write in writers:
            file.writelines(map(write, range(steps)))
        file.write(TAIL)
    return steps


def measure(*command):
    """Its output, its CPU seconds and its peak resident memory."""
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"{command[0]} failed")
    return output, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024


def print_row(name, reader, size, seconds, memory, missed=""):
    figures = f"{size / 1e6:,.0f} MB | {seconds:.1f} s | {memory / 1e6:,.0f} MB"
    print(f"| {name} | {reader} | {figures} | {missed} |", flush=True)


def run_program(name, path, largest):
    paces = []
    met = True
    for wanted in (largest / 10, largest):
        steps = write_profile(path, PROGRAMS[name], wanted)
        size = path.stat().st_size
        if not paces:
            _, *cost = measure(sys.executable, "-c", "import json, sys; json.load(open(sys.argv[1]))", path)
            print_row(name, "json.load", size, *cost)
        prices = ROOT / "test/profiles/nvidia.json"
        output, seconds, memory = measure(BIN / "copyplan", "analyze", path, "--json", "--profile", prices)
        uploads = json.loads(output)["totals"]["h2d"]
        paces.append(seconds / size)
        checks = {
            "totals": (uploads["calls"], uploads["bytes"]) == (steps, steps * COPY_SIZE),
            "memory": memory <= MOST_MEMORY,
            "growth": paces[-1] <= paces[0] * MOST_GROWTH,
        }
        print_row(name, "analyze", size, seconds, memory, ", ".join(key for key in checks if not checks[key]))
        met &= all(checks.values())
    return met


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=float, default=1000, help="the size of the larger profiles")
    largest = parser.parse_args().megabytes * 1e6
    print("| Profile | Reader | File | CPU time | Peak memory | Missed |\n|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        met = [run_program(name, Path(folder) / "profile.json", largest) for name in PROGRAMS]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
