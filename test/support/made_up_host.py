"""A host of made-up devices, which made_up_worker plays (see test/service/daemon/scripted_jobs.cpp)."""

import json
import os

from harness import BIN


class MadeUpHost:
    """Give `env` to a daemon or command. A device is a dict: `serial`, and whatever differs from a sound GPU.

    like: discrete, opencl, integrated, cpu…    name, driver, link, cpu, kernel: text    speed: a factor
    busy, hold: true    fault: error, exit, crash, hang or chatter    disturbance: text    series: how many
    users: the process ids that the driver lists    uuid: text    exclusive: true    unlisted_mib: a number
    keeps: the share of its rate while all devices copy    slot: a number, by default the serial
    unknowable: true, if nothing would show a job on it
    hold may also name an effort, to hold only such probes, or be "at_once".
    """

    def __init__(self, folder):
        self.script = folder / "host.json"
        self.journal = folder / "host.json.jobs"
        self.journal.touch()
        self.journal.chmod(0o666)
        self.vendors = folder / "vendors"
        self.vendors.mkdir()
        self.env = {
            "COPYPLAN_WORKER": str(BIN / "made_up_worker"),
            "COPYPLAN_TEST_HOST": str(self.script),
            "OCL_ICD_VENDORS": str(self.vendors),
        }
        self.set({"serial": 1})

    def set(self, *devices, **whole_host):
        draft = self.script.with_suffix(".new")
        draft.write_text(json.dumps({"devices": devices, **whole_host}))
        os.replace(draft, self.script)

    def announce_change(self):
        """Leaves a trace that a new driver or device would."""
        (self.vendors / f"{len(list(self.vendors.iterdir()))}.icd").touch()

    def pids(self, job, serial=None):
        """Of the workers that have begun this job."""
        lines = [line.split() for line in self.journal.read_text().splitlines()]
        return [int(pid) for name, of, pid in lines if name == job and serial in (None, int(of))]

    def count(self, job, serial=None):
        return len(self.pids(job, serial))
