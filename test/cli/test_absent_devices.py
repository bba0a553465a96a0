"""What is stored of a device can be read out after the device has gone."""

import pytest
from cli_support import answer, refused, succeeded
from harness import ROOT


@pytest.mark.parametrize("remaining", [[{"serial": 1}], []], ids=["one is left", "none is left"])
@pytest.mark.parametrize("source", ["--db", "--socket"])
def test_the_readers_take_an_absent_devices_id(copyplan, host, serve, tmp_path, source, remaining):
    host.set({"serial": 1}, {"serial": 2, "name": "The lost card"})
    daemon = serve("probe: {effort: quick, borrow: false}") if source == "--socket" else None

    def ask(*words):
        return copyplan(*words, source, daemon.socket if daemon else tmp_path / "own.db", env=host.env)

    (stored,) = answer(ask("export", "--device", "cuda:1"))["profiles"]
    device = stored["device"]
    host.set(*remaining)
    host.announce_change()
    if daemon:
        daemon.restart()
    probes = host.count("probe")

    for name in (device["id"], device["uuid"], f"GPU-{device['uuid'].upper()}"):
        exported = ask("export", "--device", name)
        assert answer(exported)["profiles"] == [stored]
        assert "the device is absent now" in exported.stderr
    for verb in (["curves"], ["crossovers"], ["diagnose", "1MB", "--took", "1s"], ["report", "-o", "-"]):
        text = succeeded(ask(*verb, "--device", device["id"]))
        assert "The lost card" in text and "stale" in text.lower(), verb
    assert "The lost card" in succeeded(
        ask("analyze", ROOT / "test/trace/version1.trace", "--device", device["id"])
    )
    assert host.count("probe") == probes

    for verb in (["plan", "1MB"], ["probe"], ["verify"]):
        refused(ask(*verb, "--device", device["id"]), 5)
    for unknown in ("cuda:1", device["id"][:-1] + "9"):
        refused(ask("export", "--device", unknown), 5)
