"""`copyplan run` as a way to start a program: its words, streams, signals, status and environment."""

import contextlib
import os
import pty
import select
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from harness import BIN, eventually

LIBRARY = (BIN.parent / "lib" / "libcopyplan-run.so").resolve()
RUN = [BIN / "copyplan", "run"]

both_ways = pytest.mark.parametrize("report", [[], ["--report"]], ids=["exec", "report"])


def state_of(pid):
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]
    return "Z"


@contextlib.contextmanager
def started(options, script, **more):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([*RUN, *options, "--", "sh", "-c", script], text=True, **pipes, **more) as process:
        try:
            yield process
        finally:
            process.kill()


def environment_under(copyplan, *options, **more):
    return dict(
        entry.split("=", 1) for entry in copyplan(*options, "env", "-0", **more).stdout.split("\0")[:-1]
    )


@both_ways
def test_the_streams_and_the_exit_code_are_the_programs(copyplan, report):
    result = copyplan("run", *report, "--", "sh", "-c", "cat; echo oh >&2; exit 42", input="in")
    assert (result.returncode, result.stdout) == (42, "in")
    assert result.stderr.startswith("oh\ncopyplan run:") if report else result.stderr == "oh\n"


@pytest.mark.parametrize("divider", [[], ["--"]])
def test_every_word_after_the_program_is_its_own(copyplan, divider):
    words = ["--help", "--threads", "", "--", "[1,2]", "++", "a b", "--json=", "help", "--report"]
    result = copyplan("run", "--threads", "2", *divider, "printf", "%s\\n", *words)
    assert (result.stdout.splitlines(), result.stderr) == (words, "")


@both_ways
@pytest.mark.parametrize(
    ("program", "code"), [("no-such-program", 127), ("", 127), ("./data", 126), ("/", 126)]
)
def test_a_program_that_cannot_be_run(copyplan, tmp_path, report, program, code):
    (tmp_path / "data").touch()
    result = copyplan("run", *report, "--", program, cwd=tmp_path)
    assert result.returncode == code
    (message,) = result.stderr.splitlines()
    assert f'cannot run "{program}"' in message


def test_without_a_report_it_becomes_the_program():
    with started([], "echo $$") as process:
        assert int(process.stdout.read()) == process.pid


@both_ways
@pytest.mark.parametrize("name", ["TERM", "SEGV", "KILL", "PIPE"])
def test_it_dies_of_the_programs_signal(copyplan, report, name):
    result = copyplan("run", *report, "--", "sh", "-c", f"ulimit -c 0; kill -{name} $$")
    assert result.returncode == -signal.Signals[f"SIG{name}"]
    assert ("copyplan run:" in result.stderr) == bool(report)


@pytest.mark.parametrize("name", ["TERM", "HUP", "USR1", "WINCH"])
def test_signals_reach_the_program(name):
    with started(["--report"], f"trap 'exit 7' {name}; echo; while :; do sleep 0.05; done") as process:
        process.stdout.readline()
        process.send_signal(signal.Signals[f"SIG{name}"])
        assert process.wait(120) == 7


def test_ctrl_c_reaches_the_program_once():
    program = (
        "import signal as s; s.pthread_sigmask(s.SIG_BLOCK, [2]); print('ready', flush=True);"
        "s.sigwait([2]); exit(9 if s.sigtimedwait([2], 0.3) else 5)"
    )
    pid, terminal = pty.fork()
    if pid == 0:
        os.execv(RUN[0], [*RUN, "--report", "--", sys.executable, "-c", program])
    assert b"ready" in os.read(terminal, 100)
    os.write(terminal, b"\x03")
    assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == 5
    os.close(terminal)


def test_both_stop_and_continue():
    with started(["--report"], "echo $$; read _", preexec_fn=os.setpgrp) as process:
        both = [process.pid, int(process.stdout.readline())]
        process.send_signal(signal.SIGTSTP)
        eventually(lambda: all(state_of(pid) == "T" for pid in both))
        process.send_signal(signal.SIGCONT)
        process.communicate("\n", timeout=120)
        assert process.returncode == 0


supervising = pytest.mark.parametrize(
    "verb", [[*RUN, "--report"], [BIN / "copyplan", "trace"]], ids=["run", "trace"]
)


@supervising
@pytest.mark.parametrize("continued", ["the command", "the program"])
def test_the_caller_sees_a_program_stop_itself(verb, continued):
    with subprocess.Popen(
        [*verb, "--", "sh", "-c", "echo $$; kill -STOP $$; exit 3"], stdout=subprocess.PIPE
    ) as process:
        try:
            program = int(process.stdout.readline())
            eventually(lambda: state_of(process.pid) == "T")
            assert os.WSTOPSIG(os.waitpid(process.pid, os.WUNTRACED)[1]) == signal.SIGSTOP
            os.kill(process.pid if continued == "the command" else program, signal.SIGCONT)
            assert process.wait(120) == 3
        finally:
            process.kill()


# Prints the sender of each signal, of which one kind is queued and never merged. SIGTERM ends it.
SENDERS = """import os, signal as s, sys
wanted = [s.SIGRTMIN, s.SIGTERM]
s.pthread_sigmask(s.SIG_BLOCK, wanted)
if sys.argv[1] == "leaves":
    os.setpgrp()
print(flush=True)
while (got := s.sigwaitinfo(wanted)).si_signo != s.SIGTERM:
    print(got.si_pid, flush=True)
print(*s.sigpending(), end="")
"""


@supervising
@pytest.mark.parametrize("group", ["stays", "leaves"])
def test_a_signal_to_the_whole_group_reaches_the_program_once(verb, group):
    command = [*verb, "--", sys.executable, "-c", SENDERS, group]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, start_new_session=True) as process:
        try:
            process.stdout.readline()
            eventually(lambda: state_of(process.pid) == "S")
            os.killpg(process.pid, signal.SIGRTMIN)
            assert int(process.stdout.readline()) == (os.getpid() if group == "stays" else process.pid)
            # The command takes the lower of two signals first, so the first must be out of its queue.
            eventually(lambda: "ShdPnd:\t" + "0" * 16 in Path(f"/proc/{process.pid}/status").read_text())
            process.terminate()
            assert (process.stdout.read(), process.wait(120)) == ("", 0)
        finally:
            process.kill()


@supervising
def test_signals_to_the_whole_group_that_come_together_reach_the_program_once_each(verb):
    command = [*verb, "--", sys.executable, "-c", SENDERS, "stays"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, start_new_session=True) as process:
        try:
            process.stdout.readline()
            eventually(lambda: state_of(process.pid) == "S")
            process.send_signal(signal.SIGSTOP)
            eventually(lambda: state_of(process.pid) == "T")
            for _ in range(3):
                os.killpg(process.pid, signal.SIGRTMIN)
                assert int(process.stdout.readline()) == os.getpid()
            process.send_signal(signal.SIGCONT)
            eventually(lambda: "ShdPnd:\t" + "0" * 16 in Path(f"/proc/{process.pid}/status").read_text())
            process.terminate()
            assert (process.stdout.read(), process.wait(120)) == ("", 0)
        finally:
            process.kill()


@supervising
def test_any_inherited_pipe_closes_when_the_program_closes_it(verb):
    ours, theirs = os.pipe()
    command = [*verb, "--", "bash", "-c", f"exec {theirs}>&-; read _"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, pass_fds=[theirs]) as process:
        os.close(theirs)
        assert select.select([ours], [], [], 120)[0] == [ours]
        assert (os.read(ours, 1), process.poll()) == (b"", None)
    os.close(ours)


@pytest.mark.parametrize(
    ("options", "variables", "cause"),
    [
        ([], {"COPYPLAN_THREADS": "abc"}, "COPYPLAN_THREADS: "),
        ([], {"COPYPLAN_PIN_BUDGET": "plenty"}, "COPYPLAN_PIN_BUDGET: "),
        ([], {"COPYPLAN_GOAL": "fun"}, "COPYPLAN_GOAL: "),
        (["--profile", "nope.json"], {}, "nope.json"),
        ([], {"COPYPLAN_PROFILE": "/etc/passwd"}, "/etc/passwd"),
    ],
)
def test_a_bad_setting_is_told_once_and_nothing_runs(copyplan, options, variables, cause):
    result = copyplan("run", *options, "--", "echo", "ran", env=variables)
    assert (result.returncode, result.stdout) == (2, "")
    (message,) = result.stderr.splitlines()
    assert cause in message


@both_ways
def test_the_program_inherits_signals_and_files_as_from_env(copyplan, report):
    def prepare():
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])
        os.close(0)

    for program in (["grep", "^Sig[IB]", "/proc/self/status"], ["ls", "/proc/self/fd"]):
        plain = subprocess.check_output(["env", *program], text=True, preexec_fn=prepare)
        result = copyplan("run", *report, "--", *program, preexec_fn=prepare)
        assert (result.returncode, result.stdout) == (0, plain)


def test_a_pipe_closes_when_the_program_closes_it():
    with started(["--report"], "exec >&-; read _") as process:
        assert process.stdout.read() == ""
        assert process.poll() is None


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_the_counters_are_private_and_nothing_outlasts_a_kill(ending):
    with started(["--report"], 'echo $$; echo "$COPYPLAN_RUN_COUNTERS"; exec sleep 600') as process:
        child, counters = int(process.stdout.readline()), Path(process.stdout.readline().strip())
        assert counters.stat().st_mode & 0o777 == 0o600
        process.send_signal(ending)
        assert process.wait(120) == -ending
        eventually(lambda: not counters.exists() and state_of(child) == "Z")


def test_only_ld_preload_changes_and_nothing_is_stored(copyplan, state_home):
    assert environment_under(copyplan, "run") == {**os.environ, "LD_PRELOAD": str(LIBRARY)}
    assert not state_home.exists()


def test_options_become_variables(copyplan, tmp_path):
    options = ["--db", "my.db", "run", "--threads", "2*2", "--pin-budget=1MiB", "--goal", "CPU"]
    seen = environment_under(copyplan, *options, env={"COPYPLAN_SOCKET": "/absent"}, cwd=tmp_path)
    assert dict(seen.items() - os.environ.items()) == {
        "LD_PRELOAD": str(LIBRARY),
        "COPYPLAN_DB": str(tmp_path / "my.db"),
        "COPYPLAN_THREADS": "4",
        "COPYPLAN_PIN_BUDGET": "1048576",
        "COPYPLAN_GOAL": "cpu",
    }


def test_an_existing_preload_is_kept_and_ours_is_added_once(copyplan):
    seen = environment_under(copyplan, "run", *RUN, env={"LD_PRELOAD": "libm.so.6 libdl.so.2"})
    assert seen["LD_PRELOAD"] == f"libm.so.6:libdl.so.2:{LIBRARY}"


def installed_in(prefix):
    (prefix / "bin").mkdir(parents=True)
    return shutil.copy(BIN / "copyplan", prefix / "bin")


@pytest.mark.parametrize("name", ["a b", "a:b", "$LIB"])
def test_an_installation_that_ld_preload_cannot_name(tmp_path, name):
    command = [installed_in(tmp_path / name), "run", "--"]
    (tmp_path / name / "lib").mkdir()
    copy = shutil.copy(LIBRARY, tmp_path / name / "lib")
    result = subprocess.run(
        [*command, *command, "cat", "/proc/self/maps"], capture_output=True, text=True, check=True
    )
    assert copy in result.stdout
    assert result.stderr == ""


def test_the_program_runs_even_without_the_library(tmp_path):
    command = [installed_in(tmp_path), "run", "echo", "ran"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert result.stdout == "ran\n"
    assert "libcopyplan-run.so is missing" in result.stderr


def compiled(path, *flags, source="int main(void) { return 3; }", compiler="cc"):
    subprocess.run([compiler, "-xc", "-", "-o", path, *flags], input=source, text=True, check=True)
    return path


def test_a_program_with_its_own_address_sanitizer_defaults_runs(copyplan, tmp_path):
    source = 'const char* __asan_default_options(void) { return "detect_leaks=0"; } int main() { return 3; }'
    result = copyplan("run", compiled(tmp_path / "checked", "-fsanitize=address", source=source))
    assert (result.returncode, result.stderr) == (3, "")


@both_ways
@pytest.mark.parametrize("flag", ["-static", "-static-pie"])
def test_a_static_program_is_said_to_be_so(copyplan, tmp_path, report, flag):
    result = copyplan("run", *report, "--", compiled(tmp_path / "alone", flag))
    assert result.returncode == 3
    assert "alone is linked statically" in result.stderr
    assert ("no process was entered" in result.stderr) == bool(report)


@pytest.mark.parametrize("line", ["#!{}/alone -x", "#! /usr/bin/env alone"])
def test_so_is_a_scripts_interpreter(copyplan, tmp_path, line):
    compiled(tmp_path / "alone", "-static")
    (tmp_path / "script").write_text(line.format(tmp_path) + "\n")
    (tmp_path / "script").chmod(0o755)
    result = copyplan("run", "script", env={"PATH": f"{tmp_path}:{os.environ['PATH']}"})
    assert result.returncode == 3
    assert f"interpreter {tmp_path}/alone is linked statically" in result.stderr


def test_programs_for_another_loader_are_named(copyplan, tmp_path):
    program = compiled(tmp_path / "other", f"-Wl,--dynamic-linker={tmp_path}/ld-musl.so.1")
    assert "uses another C library" in copyplan("run", program).stderr
    with program.open("r+b") as file:
        file.write(b"\x7fELF\x01")
    assert "is a 32-bit program" in copyplan("run", program).stderr


@pytest.mark.skipif(not shutil.which("musl-gcc"), reason="needs musl")
@pytest.mark.parametrize("verb", ["run", "trace"])
def test_a_musl_child_runs_as_it_is(copyplan, tmp_path, verb):
    source = """#include <dlfcn.h>
        #include <stdio.h>
        #include <unistd.h>
        int main(void) {
          if (fork() == 0) return 0;
          printf("%d %d", dlsym(RTLD_NEXT, "puts") == puts, !dlsym(dlopen(0, RTLD_NOW), "cuInit"));
          return 3;
        }"""
    program = compiled(tmp_path / "child", "-D_GNU_SOURCE", source=source, compiler="musl-gcc")
    result = copyplan(verb, "--", "env", program)
    assert (result.returncode, result.stdout) == (3, "1 1"), result.stderr


@pytest.mark.parametrize(("owner", "mode", "word"), [((1, 0), 0o4755, "setuid"), ((0, 1), 0o2755, "setgid")])
def test_a_program_that_changes_its_user_is_said_to(copyplan, tmp_path, owner, mode, word):
    if os.getuid() != 0 or os.statvfs(tmp_path).f_flag & os.ST_NOSUID:
        pytest.skip("needs root, and a folder that honours setuid")
    if "NoNewPrivs:\t1" in Path("/proc/self/status").read_text():
        pytest.skip("this process may gain no privileges")
    program = compiled(tmp_path / "privileged")
    program.chmod(mode)
    assert copyplan("run", program).stderr == ""  # It is our own, so nothing changes.
    os.chown(program, *owner)
    program.chmod(mode)
    result = copyplan("run", "--report", program)
    assert result.returncode == 3
    assert f"is {word}" in result.stderr
    assert "no process was entered" in result.stderr
