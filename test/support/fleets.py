"""Exports of made-up hosts."""

import copy
import functools
import json
import random

from cli_support import RECORDED


@functools.cache
def recorded_gpu():
    return json.loads(RECORDED.read_text())["profiles"][0]


def made_up_fleet(hosts, gpus=8, series=1):
    """By host, its export: copies of the recorded GPU, with rates that differ by up to 4% either way."""
    noise = random.Random(1)
    model = recorded_gpu()
    fleet = {}
    for number in range(hosts):
        name = f"node{number:03}"
        profiles = []
        for ordinal in range(gpus):
            profile = {**model, "series": model["series"][:series]}
            profile |= {key: copy.deepcopy(model[key]) for key in ("device", "readings")}
            profile["device"].update(
                id=f"cuda-{name}-{ordinal}",
                uuid=f"{name}-{ordinal}",
                label=f"cuda:{ordinal}",
                ordinal=ordinal,
                pci_address=f"0000:{0x1B + 0x10 * ordinal:02x}:00.0",
            )
            slow_down(profile, noise.uniform(0.96, 1.04))
            profiles.append(profile)
        fleet[name] = {"format": "copyplan-profiles", "schema": 1, "host": name, "profiles": profiles}
    return fleet


def slow_down(profile, factor, ways=("upload", "download")):
    for way in ways:
        profile["readings"][f"{way}_seconds"] *= factor


def write_fleet(fleet, folder):
    paths = [folder / f"{name}.json" for name in fleet]
    for path, export in zip(paths, fleet.values(), strict=True):
        path.write_text(json.dumps(export, separators=(",", ":")))
    return paths
