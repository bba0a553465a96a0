"""Runs a program as it is, or with libcopyplan-run preloaded."""

import os
import re
import struct
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("COPYPLAN_BUILD", ROOT / "build"))
PRELOAD = BUILD / "lib/libcopyplan-run.so"
REROUTER = BUILD / "lib/libcopyplan-reroute.so"


def run(command, **variables):
    """Returns what it printed. It sees no profile unless `variables` names one."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("COPYPLAN_")}
    environment = {
        **inherited,
        "COPYPLAN_DB": "/nonexistent/copyplan.db",
        "COPYPLAN_SIMULATED_DEVICES": "2",
        **variables,
    }
    if "COPYPLAN_PROFILE" in variables:
        del environment["COPYPLAN_DB"]
    done = subprocess.run(
        list(map(str, command)),
        env={name: str(value) for name, value in environment.items()},
        capture_output=True,
        text=True,
        timeout=60,
        check=False,
    )
    if done.returncode == 77:
        pytest.skip("needs a GPU")
    assert (done.returncode, done.stderr) == (0, ""), (done.returncode, done.stderr)
    return done.stdout


def compiled(folder, name, source, *flags):
    (folder / f"{name}.c").write_text(source)
    run(["gcc", "-o", folder / name, folder / f"{name}.c", *flags])
    return folder / name


def run_counted(command, folder, **variables):
    """Returns what it printed, and the counts of processes, of calls by their fate, and for each reason."""
    path = folder / "counters"
    path.write_bytes(bytes(1 << 16))
    output = run(command, **{"LD_PRELOAD": PRELOAD, "COPYPLAN_RUN_COUNTERS": path, **variables})
    words = struct.unpack_from("512Q", path.read_bytes())
    header = (ROOT / "intercept/counters.hpp").read_text()
    reasons = re.findall(r'"(\w+)"', header.split("reason_names{")[1].split("}")[0])
    counts = {"processes": words[0], "up": words[1], "down": words[4], "prefaulted": words[7]}
    counts.update(zip(reasons, words[12::2], strict=False))
    return output, {name: count for name, count in counts.items() if count}
