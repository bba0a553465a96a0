"""The Debian package, unpacked outside the checkout. scripts/check-in-guest covers a real installation."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("COPYPLAN_BIN", REPOSITORY / "build" / "bin")).parent
SIMULATED = BUILD / "simulated_cuda"
UNITS = ("copyplan.service", "copyplan.socket")

pytestmark = pytest.mark.skipif(not shutil.which("dpkg-shlibdeps"), reason="dpkg-dev is not installed")


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


@pytest.fixture(scope="module")
def package():
    with tempfile.TemporaryDirectory(prefix="copyplan-") as folder:
        yield Path(run(REPOSITORY / "scripts/package", "--from", BUILD, "--into", folder).stdout.strip())


@pytest.fixture(scope="module")
def root(package):
    run("dpkg-deb", "--raw-extract", package, package.parent / "root")
    return package.parent / "root"


def man_page(root, name):
    source = run("gzip", "-dc", root / f"usr/share/man/man{name[-1]}/{name}.gz").stdout
    done = run("groff", "-k", "-man", "-ww", "-Tascii", "-P-cbou", "-rLL=200n", input=source)
    assert done.stderr == ""
    return done.stdout


def test_the_packaged_programs_probe_and_plan(root):
    home = root.parent
    socket = home / "socket"
    config = home / "copyplan.yaml"
    config.write_text("probe: {effort: quick, retries: 0, host_memory: 256MiB, device_memory: 64MiB}")
    options = {"cwd": home, "env": {"PATH": f"{root}/usr/bin:/usr/bin:/bin", "HOME": str(home)}}
    command = ["copypland", "--config", config, "--socket", socket, "--db", home / "copyplan.db"]
    with subprocess.Popen(command, **options) as daemon:
        try:
            while not socket.exists() and daemon.poll() is None:
                time.sleep(0.05)
            run("copyplan", "--socket", socket, "wait", **options)
            plan = json.loads(run("copyplan", "--socket", socket, "plan", "1MB", "--json", **options).stdout)
        finally:
            daemon.terminate()
    assert plan["basis"] == "measured"
    assert plan["best"]["seconds"] > 0
    assert daemon.returncode == 0


@pytest.mark.skipif(not (SIMULATED / "libcuda.so.1").exists(), reason="needs a build with CUDA")
def test_the_packaged_command_reroutes_a_programs_copies(root, tmp_path):
    program = [sys.executable, REPOSITORY / "test/support/copying_program.py"]
    env = {"PATH": "/usr/bin:/bin", "HOME": str(tmp_path), "COPYPLAN_RUN_FORCE": "1"}
    env |= {"COPYPLAN_SYSTEM_SOCKET": str(tmp_path / "absent"), "LD_LIBRARY_PATH": str(SIMULATED)}
    command = [root / "usr/bin/copyplan", "run"]
    assert "run: rerouted" in run(*command, "--report", "--", *program, env=env).stderr
    preloaded = run(*command, "printenv", "LD_PRELOAD", env=env).stdout
    assert preloaded == f"{next(root.rglob('copyplan/libcopyplan-run.so'))}\n"


@pytest.mark.skipif(not (SIMULATED / "libcuda.so.1").exists(), reason="needs a build with CUDA")
def test_the_packaged_command_records_a_programs_copies(root):
    program = [sys.executable, REPOSITORY / "test/support/copying_program.py"]
    command = [
        root / "usr/bin/copyplan",
        "trace",
        "--json",
        "--profile",
        REPOSITORY / "test/profiles/nvidia.json",
    ]
    report = run(*command, "--", *program, env={"LD_LIBRARY_PATH": str(SIMULATED)}).stderr
    assert json.loads(report)["totals"]["h2d"]["calls"] == 1


def test_a_program_builds_against_the_packaged_library(root, tmp_path):
    env = {**os.environ, "PKG_CONFIG_PATH": str(next(root.rglob("copyplan.pc")).parent)}
    flags = shlex.split(run("pkg-config", "--cflags", "--libs", "copyplan", env=env).stdout)
    run("cc", REPOSITORY / "client/examples/ask.c", "-o", tmp_path / "ask", *flags)
    folder = next(root.rglob("libcopyplan.so.1")).parent
    assert str(folder) in run("ldd", tmp_path / "ask", env={**env, "LD_LIBRARY_PATH": str(folder)}).stdout


def test_it_depends_on_what_it_loads_but_on_no_gpu_driver(package):
    depends = run("dpkg-deb", "--field", package, "Depends").stdout
    for name in ("libc6", "libfmt", "libsqlite3", "libyaml-cpp", "libopencl1"):
        assert name in depends
    assert not re.search("nvidia|cuda|pocl", depends)


def test_the_units_are_valid(root, tmp_path):
    for unit in UNITS:
        text = (root / "lib/systemd/system" / unit).read_text()
        (tmp_path / unit).write_text(text.replace("/usr/bin/copyplan", f"{root}/usr/bin/copyplan"))
    done = run("systemd-analyze", "verify", "--man=no", *(tmp_path / unit for unit in UNITS))
    # An unknown key or a bad value is only a warning.
    assert "copyplan" not in done.stdout + done.stderr


def test_exposure_is_at_most_three(root):
    report = run(
        "systemd-analyze", "security", "--offline=true", root / "lib/systemd/system" / UNITS[0]
    ).stdout
    assert float(re.search(r"exposure level for copyplan.service: ([\d.]+)", report)[1]) <= 3.0


def test_sysusers_declares_the_accounts_that_unit_and_configuration_name(root):
    declared = (root / "usr/lib/sysusers.d/copyplan.conf").read_text()
    user = re.search("^User=(.+)", (root / "lib/systemd/system" / UNITS[0]).read_text(), re.MULTILINE)[1]
    group = re.search("^admin_group: (.+)", (root / "etc/copyplan/copyplan.yaml").read_text(), re.MULTILINE)[
        1
    ]
    assert f"u {user} " in declared
    assert f"g {group} " in declared


def test_the_configuration_is_valid_with_and_without_its_commented_settings(root, tmp_path):
    assert (root / "DEBIAN/conffiles").read_text() == "/etc/copyplan/copyplan.yaml\n"
    shipped = root / "etc/copyplan/copyplan.yaml"
    uncommented = tmp_path / "all.yaml"
    uncommented.write_text(re.sub(r"^#(?=\w|  )", "", shipped.read_text(), flags=re.MULTILINE))
    assert "19400" not in run(root / "usr/bin/copyplan", "check-config", shipped).stdout
    assert "19400" in run(root / "usr/bin/copyplan", "check-config", uncommented).stdout


def test_man_pages_cover_every_option_and_key(root):
    for program, arguments, page in (("copyplan", ["plan"], "copyplan.1"), ("copypland", [], "copypland.8")):
        options = re.findall(r"--[a-z-]+", run(root / "usr/bin" / program, *arguments, "--help").stdout)
        assert options
        assert set(options) <= set(re.findall(r"--[a-z-]+", man_page(root, page)))
    keys = re.findall(r"^#?[ -]*([a-z_]+):", (root / "etc/copyplan/copyplan.yaml").read_text(), re.MULTILINE)
    assert "rescan_interval" in keys
    assert set(keys) <= set(re.findall(r"\w+", man_page(root, "copyplan.yaml.5")))


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("p", "plan probe"),
        ("--db plan cr", "crossovers"),
        ("--json plan 15MB --expl", "--explain"),
        ("status --js", "--json"),
        ("status --expl", ""),
        ("plan 15MB --direction ", "h2d d2h roundtrip duplex"),
        ("plan 15MB --goal = c", "cpu"),
        ("plan --reuse ", ""),
        ("probe --device cuda : 0 --effort q", "quick"),
        ("run --rep", "--report"),
        ("run --goal c", "cpu"),
        ("run --threads 4 -- _copyplan_tab", "_copyplan_table"),
        ("run -- python s", "saved.json"),
        ("run -- python --rep", ""),
        ("import s", "saved.json"),
        ("report -o s", "saved.json"),
        ("plan --profile s", "saved.json"),
    ],
)
def test_completion(root, tmp_path, line, offered):
    (tmp_path / "saved.json").touch()
    script = 'source "$0"; COMP_WORDS=(copyplan "$@"); COMP_CWORD=$#; _copyplan; echo "${COMPREPLY[*]}"'
    completion = root / "usr/share/bash-completion/completions/copyplan"
    assert run("bash", "-c", script, completion, *line.split(" "), cwd=tmp_path).stdout == offered + "\n"
