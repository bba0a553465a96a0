"""Who may do what, and the limits that keep one client from harming the rest."""

import contextlib
import json
import os
import resource
import socket
import subprocess

import pytest
from cli_support import refused, succeeded
from harness import BIN, INTERFACE, CallError, eventually, refusal

ADMINS = 64001
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can become other users")


def connect_as(daemon, user, group=64000, groups=()):
    """The kernel notes a peer's credentials as it connects."""
    own_groups = os.getgroups()
    os.setgroups(groups)
    os.setegid(group)
    os.seteuid(user)
    try:
        return daemon.connect()
    finally:
        os.seteuid(0)
        os.setegid(0)
        os.setgroups(own_groups)


def last_words(connection):
    reply = connection.receive()
    assert reply["error"] == f"{INTERFACE}.LimitExceeded"
    assert connection.receive() is None
    return reply["parameters"]["message"]


@needs_root
def test_anyone_may_ask_and_only_admins_may_change(serve, host):
    daemon = serve(f"admin_group: {ADMINS}")
    with connect_as(daemon, 64010, groups=[ADMINS + 1]) as user:
        assert user.call("Plan", bytes=1000)["best"]
        for method in ("GetStatus", "ListDevices", "GetProfile", "GetHistory", "Wait"):
            assert user.call(method)
        assert refusal(user, "Probe", force=True).name == "NotPermitted"
        assert refusal(user, "Import", profiles=[]).name == "NotPermitted"
        user.send("Probe", oneway=True)
        assert user.call("GetStatus")["status"]["counters"]["probes"] == 2  # The first and the finer.
    with connect_as(daemon, 64011, group=ADMINS) as by_primary_group:
        assert by_primary_group.call("Probe")["outcomes"]
    with connect_as(daemon, 64012, groups=[*range(64100, 64200), ADMINS]) as by_further_group:
        assert by_further_group.call("Probe")["outcomes"]
        daemon.reload("")
        assert refusal(by_further_group, "Probe").name == "NotPermitted"
    assert host.count("probe") == 4


def test_an_admin_in_a_container_may_only_ask_unless_the_configuration_says_so(serve, host, tmp_path):
    container = ["unshare", "--map-root-user", "--pid", "--fork"]
    if subprocess.run([*container, "true"], capture_output=True, check=False).returncode != 0:
        pytest.skip("namespaces cannot be made here")
    daemon = serve("probe: {effort: quick}")

    def inside(*words):
        command = [*container, BIN / "copyplan", *words, "--socket", daemon.socket]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    succeeded(inside("plan", "1MB"))
    (tmp_path / "export.json").write_text(inside("export").stdout)
    orders = [("probe", "--force"), ("import", tmp_path / "export.json")]
    for order in orders:
        assert "admins_in_containers" in refused(inside(*order), 4)
    assert host.count("probe") == 1
    assert daemon.call("Probe")["outcomes"]
    daemon.reload("probe: {effort: quick}\nadmins_in_containers: true")
    for order in orders:
        succeeded(inside(*order))


@needs_root
def test_one_users_connections_do_not_shut_out_another(serve):
    daemon = serve("limits: {connections_per_user: 3}")
    with contextlib.ExitStack() as stack:
        held = [stack.enter_context(connect_as(daemon, 64010)) for _ in range(4)]
        assert "limit of 3 connections" in last_words(held[3])
        assert held[2].call("Plan", bytes=1)
        with connect_as(daemon, 64011) as other:
            assert other.call("Plan", bytes=1)
    assert daemon.status()["counters"]["refused_connections"] == 1


@needs_root
def test_an_ordinary_users_message_is_limited_to_64_kib(serve):
    with connect_as(serve(), 64010) as user:
        call = json.dumps({"method": f"{INTERFACE}.ListDevices"}).encode()
        user.socket.sendall(call.ljust(65536) + b"\0")
        assert user.receive()["parameters"]["devices"]
        user.socket.sendall(call.ljust(65537))
        assert "64 KiB" in last_words(user)


def test_even_an_admins_message_is_limited(serve):
    with serve().connect() as admin:
        with contextlib.suppress(ConnectionError):
            admin.socket.sendall(b" " * (33 << 20))
        assert "32 MiB" in last_words(admin)


def test_bad_calls_are_refused_by_name_and_the_connection_lives(serve):
    with serve().connect() as client:
        for frame, words in [
            (b"", "not valid JSON"),
            (b"\xff\x01", "not valid JSON"),
            (b"[1]", "method"),
            (b"[" * 5000, "nested"),
            (b'{"method": "a.b", "parameters": 3}', "parameters"),
            (b'{"method": "a.b", "more": "yes"}', "more"),
        ]:
            client.socket.sendall(frame + b"\0")
            assert words in client.receive()["parameters"]["message"]
        for method, parameters, name, words in [
            ("Plan", {}, "BadInput", "bytes"),
            ("Plan", {"bytes": -1}, "BadInput", "bytes"),
            ("Plan", {"bytes": 1, "direktion": "h2d"}, "BadInput", "direction"),
            ("Plan", {"bytes": 10, "rows": 3}, "BadInput", "rows"),
            ("Plan", {"bytes": 1, "device": "cuda:7"}, "NoSuchDevice", "cuda:7"),
            ("Probe", {"effort": "quik"}, "BadInput", "quick"),
            ("Probe", {"device": "cuda:7"}, "NoSuchDevice", "cuda:7"),
            ("Probe", {"force": 1}, "BadInput", "force"),
            ("Wait", {"timeout": -1}, "BadInput", "timeout"),
            ("GetStatus", {"verbose": True}, "BadInput", "verbose"),
            ("Import", {}, "BadInput", "profiles"),
            ("Dance", {}, "MethodNotFound", ""),
            ("org.example.Dance", {}, "InterfaceNotFound", ""),
            ("org.varlink.service.GetInterfaceDescription", {}, "InvalidParameter", ""),
        ]:
            error = refusal(client, method, **parameters)
            assert (error.name, words in error.message) == (name, True), error
        assert client.call("Plan", bytes="15MB")["request"]["bytes"] == 15_000_000
        counters = client.call("GetStatus")["status"]["counters"]
    assert (counters["errors"], counters["plans"]) == (20, 1)


def test_pipelined_calls_are_answered_in_order_even_after_a_half_close(serve):
    with serve().connect() as client:
        for size in range(1, 101):
            client.send("Plan", {"bytes": size, "reuse": size % 90 + 1}, oneway=size % 10 == 0)
            if size % 25 == 0:
                client.send("GetProfile")
        client.socket.shutdown(socket.SHUT_WR)
        replies = [reply["parameters"] for reply in iter(client.receive, None)]
    sizes = [reply["request"]["bytes"] for reply in replies if "request" in reply]
    assert sizes == [size for size in range(1, 101) if size % 10]
    assert [index for index, reply in enumerate(replies) if "profile" in reply] == [23, 46, 70, 93]


def test_an_idle_connection_is_dropped_but_not_one_that_waits(serve, host):
    host.set({"serial": 1, "hold": True})
    daemon = serve("limits: {idle_timeout: 1s}", wait=False)
    with daemon.connect() as waiting, daemon.connect() as idle:
        waiting.send("Wait")
        idle.socket.sendall(b'{"method":')
        assert "idle" in last_words(idle)
        host.set({"serial": 1})
        assert waiting.receive()["parameters"]["status"]["devices"][0]["profile"]


def test_a_client_that_never_reads_is_held_back_and_then_dropped(serve):
    daemon = serve("limits: {idle_timeout: 1s}")
    call = json.dumps({"method": f"{INTERFACE}.Plan", "parameters": {"bytes": 1000}}).encode() + b"\0"
    with daemon.connect() as flooder:
        flooder.socket.setblocking(False)
        with contextlib.suppress(BlockingIOError):
            while True:
                flooder.socket.sendall(call * 100)
        assert daemon.call("Plan", bytes=1)["best"]
        eventually(lambda: daemon.status()["counters"]["refused_connections"])
    assert daemon.status()["counters"]["plans"] < 1000


def test_a_waiter_that_hangs_up_frees_its_place(serve, host):
    def admitted():
        with contextlib.suppress(CallError, ConnectionError):
            return daemon.status()

    host.set({"serial": 1, "hold": True})
    daemon = serve("limits: {connections_per_user: 2}", wait=False)
    with daemon.connect() as first, daemon.connect() as second:
        for waiter in (first, second):
            waiter.send("Wait", more=True)
        assert first.receive()["continues"]
        assert not admitted()
    eventually(admitted)


def test_a_thousand_clients_at_once(serve):
    daemon = serve()
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 4096), hard))
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(daemon.connect()) for _ in range(1000)]
        for size, client in enumerate(clients, 1):
            client.send("Plan", {"bytes": size})
        for size, client in enumerate(clients, 1):
            assert client.receive()["parameters"]["request"]["bytes"] == size
