"""Version 1's configuration and protocol. test/store/ has its database and its export."""

import hashlib
import re
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import BIN, INTERFACE, Daemon


def declarations(description):
    """A Varlink description as one line for each member, field and enum value, with a field's type."""
    tokens = iter(re.findall(r"->|[\w.?\[\]]+|[():]", re.sub(r"#.*", "", description)))
    lines = set()

    def read_list(path):
        lines.add(path)
        for token in tokens:
            if token == ")":
                return
            if token != ":":
                field = f"{path} {token}"
                lines.add(field)
                continue
            kind = next(tokens)
            if kind == "(":
                read_list(f"{field}:")
            elif re.fullmatch(r"(\?|\[\w*\])+", kind):
                assert next(tokens) == "("
                read_list(f"{field}: {kind}")
            else:
                lines.add(f"{field}: {kind}")

    member = ""
    for token in tokens:
        if token == "(":
            read_list(member)
        elif token == "->":
            member += " ->"
        else:
            member = f"{token} {next(tokens)}"
            lines.add(member)
    return lines


@pytest.fixture(scope="module")
def promised(version1):
    return declarations((version1 / f"{INTERFACE}.varlink").read_text())


@pytest.fixture(scope="module")
def served():
    # Not under pytest's folder, whose path may leave no room for a socket's name.
    with (
        tempfile.TemporaryDirectory(prefix="copyplan-") as folder,
        Daemon(Path(folder), config="probe: {when: never}") as daemon,
    ):
        reply = daemon.call("org.varlink.service.GetInterfaceDescription", interface=INTERFACE)
    return declarations(reply["description"])


def test_the_fixtures_are_as_released(version1):
    for line in (version1 / "SHA256SUMS").read_text().splitlines():
        digest, name = line.split()
        assert hashlib.sha256((version1 / name).read_bytes()).hexdigest() == digest, name


def test_a_configuration_with_every_key_still_loads(version1):
    command = [BIN / "copyplan", "check-config", version1 / "copyplan.yaml"]
    finished = subprocess.run(command, capture_output=True, text=True, check=False)
    assert finished.returncode == 0, finished.stderr
    for setting in ("/tmp/a.sock", "gpu-admins", "when: always, effort: thorough", "::1 port 9400"):
        assert setting in finished.stdout


def test_the_description_is_read_down_to_types_and_enum_values(promised):
    assert promised >= {
        f"interface {INTERFACE}",
        "method Plan exclude: ?[]string",
        "method Plan -> notes: []string",
        "method Probe effort: ? thorough",
        "type DeviceStatus state: unprobed",
        "error LimitExceeded message: string",
    }


def test_every_method_field_and_type_is_still_served(promised, served):
    assert promised - served == set()


def test_no_old_method_requires_a_new_parameter(promised, served):
    def required(lines):
        matches = (re.match(r"(method \w+) (\w+):(?! \?)", line) for line in lines)
        return {match.groups() for match in matches if match and match[1] in promised}

    assert required(served) == required(promised)
