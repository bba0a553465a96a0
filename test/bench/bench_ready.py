"""How soon a daemon with a new database answers, and how it makes way for a job. Fails if a target is missed.

COPYPLAN_BIN names the folder of the programs, if it is not build/bin.
"""

import argparse
import ctypes
import json
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "support"))
from harness import CallError, Daemon, alive, eventually
from made_up_host import MadeUpHost

# In seconds, as `gpu` prints them on an H100. That of a probe is what it takes beyond its planned 5.6 s.
PACE = {"discover": 0.83, "occupancy": 0.03, "probe": 0.47, "spot_check": 1.32}
COPY_BYTES = 64 << 20
JOB_SECONDS = 2


def print_row(name, value, target="", met=True):
    print(f"| {name} | {value} | {target}{'' if met else ', missed'} |", flush=True)
    return met


def answers(daemon, device):
    try:
        return daemon.call("Plan", bytes=15_000_000, device=device)
    except CallError:
        time.sleep(0.04)
        return None


def eight_made_up_gpus(folder, pace):
    host = MadeUpHost(folder)
    kinds = ["opencl"] * 8 + ["discrete"] * 8
    host.set(*({"serial": serial, "like": like} for serial, like in enumerate(kinds)), pace=pace)
    start = time.monotonic()
    met = True
    with Daemon(folder / "daemon", env=host.env) as daemon:
        for label in (f"cuda:{i}" for i in range(8)):
            basis = eventually(lambda label=label: answers(daemon, label), timeout=900)["basis"]
            taken = time.monotonic() - start
            met &= print_row(f"{label} answers, as {basis}", f"{taken:.1f} s", "30 s", taken <= 30)
    return met


def job():
    """Uploads from pinned memory through the driver alone, and prints when it did what."""
    began = time.monotonic()
    cuda = ctypes.CDLL("libcuda.so.1")

    def call(name, *arguments):
        if status := getattr(cuda, name)(*arguments):
            sys.exit(f"{name} failed with {status}")

    context, host, device = (ctypes.c_void_p() for _ in range(3))
    size = ctypes.c_size_t(COPY_BYTES)
    call("cuInit", 0)
    call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
    call("cuCtxSetCurrent", context)
    arrived = time.monotonic()
    call("cuMemAllocHost_v2", ctypes.byref(host), size)
    call("cuMemAlloc_v2", ctypes.byref(device), size)
    copies = []
    while (before := time.monotonic()) < arrived + JOB_SECONDS or not copies:
        call("cuMemcpyHtoD_v2", device, host, size)
        copies.append((before - arrived, time.monotonic() - before))
    print(json.dumps({"began": began, "arrived": arrived, "copies": copies}))


def run_job():
    return json.loads(
        subprocess.run([sys.executable, __file__, "job"], stdout=subprocess.PIPE, check=True).stdout
    )


def rate(times, second):
    """In GB/s, over all the copies that began in that second of the job."""
    taken = [seconds for at, seconds in times["copies"] if int(at) == second]
    return COPY_BYTES / statistics.mean(taken) / 1e9 if taken else 0


def worker_of(daemon):
    for stat in Path("/proc").glob("[0-9]*/stat"):
        try:
            if int(stat.read_text().rpartition(")")[2].split()[1]) == daemon.process.pid:
                return int(stat.parent.name)
        except OSError:
            continue
    return None


def job_in_mid_probe(daemon):
    # By then the finer probe has pinned its pools, which is when it takes longest to end.
    eventually(lambda: (now := daemon.device())["state"] == "probing" and now["progress"] > 0.07)
    worker = worker_of(daemon)
    ended = []
    watch = threading.Thread(
        target=lambda: ended.append(eventually(lambda: not alive(worker) and time.monotonic(), 90)),
        daemon=True,
    )
    watch.start()
    beside = run_job()
    watch.join(3)
    print(f"After the job: {daemon.device()['state']}, {daemon.device().get('reason')}", file=sys.stderr)
    daemon.stop()
    watch.join()
    alone = run_job()

    back = ended[0] - beside["arrived"]
    met = print_row("from the job's context to the worker's end", f"{back:.2f} s", "1 s", back <= 1)
    print_row(
        "the job's start; alone",
        "; ".join(f"{each['arrived'] - each['began']:.2f} s" for each in (beside, alone)),
    )
    print_row(
        "its first copy, after its context; alone",
        "; ".join(f"{each['copies'][0][0]:.2f} s" for each in (beside, alone)),
    )
    print_row("its uploads in its first second; alone", f"{rate(beside, 0):.1f}; {rate(alone, 0):.1f} GB/s")
    ours, theirs = rate(beside, 1), rate(alone, 1)
    return met & print_row(
        "in its next; alone", f"{ours:.1f}; {theirs:.1f} GB/s", "95%", ours >= 0.95 * theirs
    )


def time_until(condition):
    start = time.monotonic()
    eventually(condition)
    return time.monotonic() - start


def real_gpu(folder):
    start = time.monotonic()
    daemon = Daemon(
        folder, config="devices: [{match: all, enabled: false}, {match: 'cuda:0', enabled: true}]"
    )
    try:
        with daemon:
            pace = {"discover": time_until(lambda: not daemon.status()["discovering"])}
            pace["occupancy"] = time_until(lambda: daemon.device()["state"] != "queued")
            probe = time_until(lambda: answers(daemon, "cuda:0"))
            taken = time.monotonic() - start
            met = print_row("the first answer", f"{taken:.1f} s", "10 s", taken <= 10)
            print_row(
                "of that: discovery, the look for users, the probe",
                ", ".join(f"{each:.2f} s" for each in (*pace.values(), probe)),
            )
            met &= job_in_mid_probe(daemon)
        with daemon:
            eventually(lambda: daemon.device()["state"] == "checking")
            print_row("a spot check", f"{time_until(lambda: daemon.device()['state'] != 'checking'):.2f} s")
    finally:
        print(daemon.log, file=sys.stderr)
    return met


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    modes = parser.add_subparsers(dest="mode", required=True)
    modes.add_parser("gpu", help="cuda:0, which must be idle")
    made_up = modes.add_parser("made-up", help="eight like GPUs, through both APIs; it needs made_up_worker")
    made_up.add_argument("--pace", type=json.loads, default=PACE, help="default: %(default)s")
    modes.add_parser("job", help="the job that `gpu` starts")
    options = parser.parse_args()
    if options.mode == "job":
        return job()
    print("| | Measured | Target |\n|---|---|---|")
    with tempfile.TemporaryDirectory(prefix="copyplan-") as folder:
        met = (
            real_gpu(Path(folder))
            if options.mode == "gpu"
            else eight_made_up_gpus(Path(folder), options.pace)
        )
    return int(not met)


if __name__ == "__main__":
    sys.exit(main())
