"""Runs a program under `copyplan trace`, and reads the recording."""

import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[2]
BUILD = Path(os.environ.get("COPYPLAN_BUILD", ROOT / "build"))
MIB = 1 << 20


def finished(command, **variables):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("COPYPLAN_")}
    environment = inherited | {"COPYPLAN_SIMULATED_DEVICES": "2"} | variables
    done = subprocess.run(
        list(map(str, command)), env=environment, capture_output=True, text=True, timeout=120, check=False
    )
    if done.returncode == 77:
        pytest.skip("needs another driver")
    return done


@dataclass
class Traced:
    process: subprocess.CompletedProcess
    text: str
    recording: dict

    def site_of(self, group):
        return self.recording["sites"][group["site"]]

    def groups(self, operation):
        return [group for group in self.recording["groups"] if group["operation"] == operation]

    def at(self, mark, operation):
        """The groups of the line that ends in the comment `mark`."""

        def is_marked(site):
            if not site["line"] or not site["file"].startswith(str(HERE)):
                return False
            line = Path(site["file"]).read_text().splitlines()[site["line"] - 1]
            return line.endswith((f"# {mark}", f"// {mark}"))

        return [group for group in self.groups(operation) if is_marked(self.site_of(group))]

    def one(self, mark, operation):
        found = self.at(mark, operation)
        assert len(found) == 1, self.text
        return found[0]


def trace(command, folder, *options, status=0, **variables):
    path = folder / "recording"
    verb = [BUILD / "bin/copyplan", "trace", "--profile", ROOT / "test/profiles/nvidia.json", "-o", path]
    process = finished([*verb, *options, "--", *command], **variables)
    assert process.returncode == status, process.stderr
    return Traced(process, path.read_text(), json.loads(path.read_text()))


def summary(group):
    return group["calls"], group["bytes"], group["memory"], group["shape"]


def calls_with(group, share):
    return group.get(share, {"calls": 0})["calls"]
