"""What scripts/release has put into dist/ for the architecture in COPYPLAN_ARCH. scripts/check-release runs this."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).resolve().parents[2]
ARCH = os.environ["COPYPLAN_ARCH"]
BUILD = REPOSITORY / "build/release" / ARCH / "copyplan"
TOOLS = REPOSITORY / "build/release/tools"
SYSROOT = TOOLS / f"{ARCH}-conda-linux-gnu/sysroot"
PROFILE = REPOSITORY / "test/profiles/nvidia.json"
GLIBC = re.compile(r"(lib(c|m|dl|rt|pthread)|ld-linux-[\w-]+)\.so\.\d")
HOSTS = ["glibc 2.17", "this glibc" if ARCH == "x86_64" else "this glibc, 64 KiB pages"]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def released(pattern):
    return max((REPOSITORY / "dist").glob(pattern), key=os.path.getmtime)


def binaries(folder):
    files = [path for path in folder.rglob("*") if path.is_file() and not path.is_symlink()]
    return [path for path in files if path.read_bytes().startswith(b"\x7fELF")]


def unpack(folder):
    run("tar", "-xf", released(f"*-{ARCH}.tar.gz"), "-C", folder, "--strip-components=1")
    return folder


def move_to(host, program):
    """Makes the program run on that host whoever starts it."""
    is_old = host == "glibc 2.17"
    if ARCH == "aarch64":
        program.rename(f"{program}.arm")
        options = f'-L "{SYSROOT}"' if is_old else "-L /usr/aarch64-linux-gnu -p 65536"
        # `run` would leave a script alone whose interpreter is for another processor, so this one names none.
        first_line = "" if program.name == "copying_program" else "#!/bin/sh"
        program.write_text(f'{first_line}\nexec qemu-aarch64 {options} "$0.arm" "$@"\n')
        program.chmod(0o755)
    elif is_old:
        patchelf = TOOLS / "bin/patchelf"
        run(patchelf, "--force-rpath", "--set-rpath", SYSROOT / "lib64", program)
        run(patchelf, "--set-interpreter", SYSROOT / "lib64/ld-linux-x86-64.so.2", program)


@pytest.fixture(scope="module", params=HOSTS)
def installed(request, tmp_path_factory):
    """The options with which to run the tarball's programs, and a CUDA program, on the simulated driver."""
    prefix = unpack(tmp_path_factory.mktemp("prefix"))
    shutil.copy(BUILD / "bin/copying_program", prefix / "bin")
    for program in binaries(prefix / "bin") + binaries(prefix / "libexec"):
        move_to(request.param, program)
    env = {"PATH": f"{prefix}/bin:/usr/bin:/bin", "LD_LIBRARY_PATH": str(BUILD / "simulated_cuda")}
    env |= {"HOME": str(prefix), "COPYPLAN_SYSTEM_SOCKET": str(prefix / "absent")}
    return {"cwd": prefix, "env": env}


@pytest.fixture
def wheel():
    return released(f"*manylinux*_{ARCH}.whl")


def test_auditwheel_accepts_the_wheel(wheel):
    verdict = " ".join(run(sys.executable, "-m", "auditwheel", "show", wheel).stdout.split())
    assert f'consistent with the following platform tag: "manylinux_2_17_{ARCH}"' in verdict


@pytest.mark.skipif(ARCH != "x86_64", reason="needs a Python for Arm")
def test_the_wheel_installs_and_answers_without_a_compiler(wheel, tmp_path):
    run(sys.executable, "-m", "venv", tmp_path)
    env = {"PATH": f"{tmp_path}/bin", "HOME": str(tmp_path), "COPYPLAN_SYSTEM_SOCKET": f"{tmp_path}/absent"}
    run("pip", "install", "--no-index", wheel, env=env)
    assert "15,000,000 bytes" in run("copyplan", "plan", "15MB", "--profile", PROFILE, env=env).stdout
    program = "import copyplan; print(copyplan.plan('15MB').best.strategy)"
    answer = run("python", "-c", program, env={**env, "COPYPLAN_PROFILE": str(PROFILE)})
    assert answer.stdout == "pageable/staged\n"


def test_the_binaries_need_only_glibc_and_export_nothing_that_could_clash(wheel, tmp_path):
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(unpack(tmp_path) / "wheel")
    found = binaries(tmp_path)
    assert len(found) == 14
    for file in found:
        dynamic = run("readelf", "--dynamic", file).stdout
        assert all(map(GLIBC.fullmatch, re.findall(r"NEEDED.*\[(.+)\]", dynamic))), file
        assert "PATH" not in dynamic, file
        exported = set(run("nm", "-D", "--defined-only", "--format=just-symbols", file).stdout.split())
        if file.name in {"libcopyplan-run.so", "libcopyplan-record.so"}:
            exported -= {"dlsym", "__gmon_start__", "__asan_default_options"}
        assert {name for name in exported if not name.lower().startswith("copyplan_")} == set(), file


def test_the_package_needs_only_what_ubuntu_2204_has():
    package = released({"x86_64": "*_amd64.deb", "aarch64": "*_arm64.deb"}[ARCH])
    assert run("dpkg-deb", "--field", package, "Depends").stdout.strip().split(", ") == [
        "libc6 (>= 2.27)",
        "ocl-icd-libopencl1 | libopencl1",
        "init-system-helpers",
        "systemd | systemd-standalone-sysusers | systemd-sysusers",
    ]


def test_the_tarball_has_the_unit_and_the_headers(tmp_path):
    prefix = unpack(tmp_path)
    unit = (prefix / "lib/systemd/system/copyplan.service").read_text()
    assert "ExecStart=/usr/local/bin/copypland\n" in unit
    env = {**os.environ, "PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig")}
    flags = run("pkg-config", "--cflags", "--libs", "copyplan", env=env).stdout.split()
    compiler = TOOLS / f"bin/{ARCH}-conda-linux-gnu-gcc"
    run(compiler, REPOSITORY / "client/examples/ask.c", "-o", prefix / "ask", *flags)
    move_to(HOSTS[0], prefix / "ask")
    env |= {"LD_LIBRARY_PATH": str(prefix / "lib"), "COPYPLAN_PROFILE": str(PROFILE)}
    assert "pageable/staged" in run(prefix / "ask", "15MB", env=env).stdout


def test_the_daemon_probes_and_answers(installed):
    home = installed["cwd"]
    socket, config = home / "socket", home / "copyplan.yaml"
    config.write_text(
        "probe: {effort: quick, retries: 0, host_memory: 256MiB, device_memory: 64MiB}\n"
        "devices: [{match: opencl, enabled: false}]"
    )
    command = ["copypland", "--config", config, "--socket", socket, "--db", home / "copyplan.db"]
    with subprocess.Popen(command, **installed) as daemon:
        try:
            while not socket.exists() and daemon.poll() is None:
                time.sleep(0.05)
            run("copyplan", "--socket", socket, "wait", **installed)
            answer = run("copyplan", "--socket", socket, "plan", "1MB", "--json", **installed)
        finally:
            daemon.terminate()
    assert json.loads(answer.stdout)["basis"] == "measured"
    assert daemon.returncode == 0


def test_run_reroutes_a_programs_copies(installed):
    command = ["env", "COPYPLAN_RUN_FORCE=1", "copyplan", "run", "--report", "--", "copying_program"]
    assert "rerouted 24 MiB in 6 copies" in run(*command, **installed).stderr


def test_trace_tells_a_programs_call_sites_apart(installed):
    recording = installed["cwd"] / "recording.json"
    run("copyplan", "trace", "--profile", PROFILE, "-o", recording, "--", "copying_program", **installed)
    assert sorted(group["calls"] for group in json.loads(recording.read_text())["groups"]) == [1, 2, 3]


@pytest.mark.parametrize("host", HOSTS)
@pytest.mark.parametrize("name", ["transfer"] if ARCH == "x86_64" else ["planner", "store", "transfer"])
def test_the_unit_tests_pass(name, host, tmp_path):
    program = Path(shutil.copy(BUILD / f"bin/test_{name}", tmp_path))
    move_to(host, program)
    env = {"COPYPLAN_TEST_API": "cuda", "LD_LIBRARY_PATH": str(BUILD / "simulated_cuda")}
    done = run(program, "--source-file-exclude=*opencl*", cwd=REPOSITORY / "test", env={**os.environ, **env})
    assert not re.search("test cases: +0 ", done.stdout)
