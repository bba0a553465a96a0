"""Runs one of programs/ under `copyplan trace`, and reads the report."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
BIN = Path(os.environ.get("COPYPLAN_BUILD", HERE.parents[1] / "build")) / "bin"


@dataclass
class Diagnosis:
    report: dict
    printed: list[float]  # By the program, in seconds.

    @property
    def findings(self):
        return self.report["findings"]

    def top(self, cause):
        """The top finding, which must have that cause, at a line whose comment is the cause's id."""
        assert self.findings, self.report
        finding = self.findings[0]
        assert finding["cause"] == cause, self.report
        assert is_at_mark(finding), self.report
        return finding

    def assert_healthy(self):
        """No finding is worth more than 2% of the time that the program gave for its work."""
        for finding in self.findings:
            worth = finding["seconds" if finding["cause"] == "queued_work" else "saving_seconds"]
            assert worth <= 0.02 * self.printed[0], self.report


def is_at_mark(finding):
    line = Path(finding["file"]).read_text().splitlines()[finding["line"] - 1]
    return line.endswith(f"# {finding['cause']}")


def copyplan(*arguments):
    done = subprocess.run(
        [BIN / "copyplan", *map(str, arguments)], capture_output=True, text=True, timeout=200, check=False
    )
    assert done.returncode == 0, done.stderr
    return done


def diagnose(options, program, *arguments):
    """Leaves the recording in the test's folder, to be looked at if it fails."""
    options = [*options, "-o", "job.trace"]
    done = copyplan(
        "trace", "--json", *options, "--", sys.executable, HERE / "programs" / program, *arguments
    )
    print(program, *arguments, done.stdout, done.stderr)
    # A probe, or the program, may have had something to say first.
    report = json.loads(done.stderr[done.stderr.index('{"schema"') :])
    return Diagnosis(report, [float(word) for word in done.stdout.split()])
