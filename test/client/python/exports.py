"""The wheel's command, and changed copies of the profiles that it exports."""

import json
import subprocess
import sys
from pathlib import Path

RECORDED = Path(__file__).parents[2] / "profiles" / "nvidia.json"


def command(*arguments):
    run = [sys.executable, "-m", "copyplan", *map(str, arguments)]
    finished = subprocess.run(run, capture_output=True, text=True, check=False)
    assert finished.returncode == 0, finished.stderr
    return finished.stdout


def renamed(exported, path, name):
    """As if its devices were of another model."""
    document = json.loads(exported.read_text())
    for profile in document["profiles"]:
        profile["device"]["name"] = name
    path.write_text(json.dumps(document))
    return path


def slowed(exported, path, but=None):
    """As if a later probe had found everything, but for one strategy, 100 times slower."""
    document = json.loads(exported.read_text())
    for profile in document["profiles"]:
        for series in profile["series"]:
            for point in series["points"] if series["strategy"] != but else ():
                point[1:5] = [100 * seconds for seconds in point[1:5]]
    path.write_text(json.dumps(document))
    return path


def favouring_staging(name, folder):
    """From the recorded profile, since a probe on a busy host may run out of time before it stages."""
    return slowed(renamed(RECORDED, folder / "own.json", name), folder / "staged.json", but="pageable/staged")
