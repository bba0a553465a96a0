"""Times `copyplan compare` on 200 exports of 8 GPUs with all their curves, beside reading the files alone."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "support"))

from fleets import made_up_fleet, slow_down, write_fleet
from harness import BIN

TARGET_SECONDS = 10


def timed(command, **options):
    start, before = time.perf_counter(), os.times()
    done = subprocess.run(command, check=False, **options)
    return done, time.perf_counter() - start, sum(os.times()[2:4]) - sum(before[2:4])


def main():
    fleet = made_up_fleet(200, series=None)
    slow_down(fleet["node137"]["profiles"][5], 2)
    with tempfile.TemporaryDirectory() as folder:
        paths = write_fleet(fleet, Path(folder))
        megabytes = sum(path.stat().st_size for path in paths) / 1e6
        _, reading, _ = timed(["cat", *paths], stdout=subprocess.DEVNULL)
        done, seconds, cpu = timed([BIN / "copyplan", "compare", "--json", *paths], stdout=subprocess.PIPE)
    result = json.loads(done.stdout)
    named = [(each["host"], each["device"]) for each in result["trailing"]]
    print(f"{result['devices']} devices in {megabytes:.0f} MB: {seconds:.2f} s, {cpu:.2f} s of CPU time")
    print(f"cat takes {reading:.2f} s; the target is {TARGET_SECONDS} s; named: {named}")
    return 0 if named == [("node137", "cuda:5")] and seconds <= TARGET_SECONDS else 1


if __name__ == "__main__":
    sys.exit(main())
