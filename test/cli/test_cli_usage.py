"""Help, bad input and exit codes."""

import re
import shlex
import subprocess

import pytest
from cli_support import answer, made_up_export, refused, succeeded
from harness import BIN

VERBS = ["plan", "crossovers", "diagnose", "curves", "devices", "status", "probe", "wait", "verify"]
VERBS += ["doctor", "compare", "report", "metrics", "export", "import", "check-config", "run", "analyze"]


@pytest.fixture
def profile(tmp_path):
    path = tmp_path / "host.json"
    path.write_text(made_up_export("discrete", "opencl"))
    return path


@pytest.mark.parametrize("verb", VERBS)
def test_every_verb_has_help_with_examples(copyplan, verb):
    assert f"\n  {verb} " in copyplan("--help").stdout
    result = copyplan(verb, "--help")
    assert (result.returncode, result.stderr) == (0, "")
    assert "--json" in result.stdout
    assert f"copyplan {verb}" in result.stdout.partition("Examples:")[2]
    assert copyplan("help", verb).stdout == result.stdout


@pytest.mark.parametrize("verb", ["plan", "crossovers", "diagnose", "curves"])
def test_the_examples_in_the_help_work(copyplan, profile, verb):
    examples = re.findall(r"^  copyplan (.*?)(?: >.*)?$", copyplan(verb, "--help").stdout, re.MULTILINE)
    assert examples
    for example in examples:
        assert succeeded(copyplan("--profile", profile, *shlex.split(example)))


def test_version(copyplan):
    assert re.fullmatch(r"copyplan \d+\.\d+\.\d+\n", copyplan("--version").stdout)


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("", ["verb"]),
        ("plna 1MB", ['"plna"', '"plan"']),
        ("15MB", ["copyplan plan 15MB"]),
        ("plan", ["SIZE"]),
        ("plan 0", ['"0"']),
        ("plan -5MB", ['"-5MB"', "negative"]),
        ("plan 15XB", ["15XB"]),
        ("plan 1MB 2MB", ["1MB 2MB"]),
        ("plan 1x17x80x64", ["--dtype"]),
        ("plan 4 --dtype flaot32", ["--dtype", "flaot32"]),
        ("plan 1MB --resue 4", ['"--resue"', "--reuse?"]),
        ("plan 1MB --reuse", ["--reuse needs a value"]),
        ("plan 1MB --reuse= 4", ["--reuse needs a value"]),
        ("plan 1MB --reuse --explain", ["--reuse needs a value"]),
        ("plan 1MB --device ''", ["--device needs a value"]),
        ("plan 1MB --reuse 0", ["--reuse", '"0"']),
        ("plan 1MB --reuse 2 --reuse 3", ["--reuse", "twice"]),
        ("plan 1MB --explain=no", ["--explain takes no value"]),
        ("plan 1MB --threads 4294967297", ["--threads"]),
        ("plan 1MB --direction sideways", ["--direction", "sideways"]),
        ("plan 1MB --memory pined", ["--memory", '"pinned"']),
        ("plan 1MB --exclude pinned/copy,pageable/stagd", ["--exclude", "pageable/staged"]),
        ("plan 1MB --gpu-passes nan", ["--gpu-passes"]),
        ("plan 1MB --rows 4 --pieces 4", ["--rows", "--pieces"]),
        ("plan 1000 --rows 3 --pitch 512", ["--rows"]),
        ("plan 4096 --rows 4 --pitch 100", ["--pitch"]),
        ("plan 1MB --db a --profile b", ["--db", "--profile"]),
        ("crossovers 1MB", ["unexpected", "1MB"]),
        ("diagnose 1MB", ["--took"]),
        ("diagnose 1MB --took 70", ["--took", "unit"]),
        ("diagnose 1MB --took 0ms", ["--took"]),
        ("curves --layout row", ["--layout", '"rows"']),
        ("curves --csv --json", ["--csv", "--json"]),
        ("probe --effort hard", ["--effort", "quick"]),
        ("wait --timeout soon", ["--timeout", "soon"]),
        ("verify --cases 0", ["--cases"]),
        ("verify --seed -1", ["--seed"]),
        ("run", ["PROGRAM"]),
        ("run --report --", ["PROGRAM"]),
        ("run --reprot -- true", ['"--reprot"', "--report?"]),
        ("run --threads -- true", ["--threads needs a value"]),
        ("run --threads 0 -- true", ["--threads", '"0"']),
        ("run --pin-budget lots -- true", ["--pin-budget", "lots"]),
        ("run --goal speed -- true", ["--goal", "speed"]),
        ("import absent.json", ["absent.json"]),
        ("check-config absent.yaml", ["absent.yaml"]),
        ("plan 1MB --profile absent.json", ["absent.json"]),
    ],
)
def test_bad_input_is_named_and_stores_nothing(copyplan, state_home, tmp_path, command, words):
    for form in ([], ["--json"]):
        message = refused(copyplan(*form, *shlex.split(command), cwd=tmp_path), 2)
        assert all(word in message for word in words), message
    assert not state_home.exists()


def test_a_wrong_device_lists_the_right_ones(copyplan, profile):
    message = refused(copyplan("plan", "1MB", "--device", "cuda:7", "--profile", profile), 5)
    assert "cuda:7" in message
    assert "opencl:0" in message


def test_a_named_daemon_must_answer(copyplan, short_dir, state_home):
    socket = str(short_dir / "absent")
    assert socket in refused(copyplan("plan", "1MB", "--socket", socket), 3)
    assert socket in refused(copyplan("status", env={"COPYPLAN_SOCKET": socket}), 3)
    assert socket in refused(copyplan("wait", "--timeout", "0.2", "--socket", socket), 3)
    assert not state_home.exists()


def test_an_option_wins_over_the_environment(copyplan, profile):
    plan = answer(copyplan("plan", "1MB", "--json", "--profile", profile, env={"COPYPLAN_SOCKET": "/absent"}))
    assert plan["source"] == {"kind": "file", "path": str(profile)}


def test_the_environment_names_a_source_as_it_does_for_the_library(copyplan, host, profile, tmp_path):
    environment = {**host.env, "COPYPLAN_PROFILE": str(profile)}
    assert answer(copyplan("plan", "1MB", "--json", env=environment))["source"]["path"] == str(profile)
    environment["COPYPLAN_DB"] = str(tmp_path / "named.db")
    source = answer(copyplan("devices", "--json", env=environment))["source"]
    assert source == {"kind": "database", "path": environment["COPYPLAN_DB"]}
    refused(copyplan("devices", env={**environment, "COPYPLAN_SOCKET": str(tmp_path / "absent")}), 3)


def test_setting_a_database_aside_is_told(copyplan, host, tmp_path):
    database = tmp_path / "mine.db"
    succeeded(copyplan("devices", "--db", database, env=host.env))
    database.write_text("garbage")
    result = copyplan("devices", "--db", database, env=host.env)
    succeeded(result)
    (aside,) = tmp_path.glob("mine.db.corrupt-*")
    assert aside.name in result.stderr
    assert "--db" in refused(copyplan("devices", "--profile", database), 2)


def test_a_profile_file_is_never_changed(copyplan, profile):
    assert "--profile" in refused(copyplan("probe", "--profile", profile), 2)
    assert "--profile" in refused(copyplan("import", profile, "--profile", profile), 2)


def test_a_damaged_profile_is_refused_with_its_name(copyplan, profile):
    profile.write_text(profile.read_text()[:5000])
    assert str(profile) in refused(copyplan("plan", "1MB", "--profile", profile), 2)


def untidy(text):
    return b"\xef\xbb\xbf" + text.replace("\n", "  \r\n").encode()


def test_a_profile_with_bom_crlf_and_trailing_spaces_reads_the_same(copyplan, profile):
    clean = succeeded(copyplan("plan", "15MB", "--explain", "--profile", profile))
    profile.write_bytes(untidy(profile.read_text()))
    assert succeeded(copyplan("plan", "15MB", "--explain", "--profile", profile)) == clean


def test_check_config(copyplan, tmp_path):
    path = tmp_path / "copyplan.yaml"
    path.write_bytes(untidy("probe:\n  effort: thorough\n"))
    assert "effort: thorough" in succeeded(copyplan("check-config", path))
    assert answer(copyplan("check-config", path, "--json")) == {"path": str(path), "valid": True}

    path.write_text("probe:\n  efort: quick\n")
    message = refused(copyplan("check-config", path, "--json"), 2)
    assert f"{path}:2:" in message
    assert '"effort"' in message

    path.write_text("probe: {time_budget: 5min, deadline: 10s}\n")
    assert "would kill probes" in refused(copyplan("check-config", path), 2)

    for group, missing in (("root", False), ("no-such-group", True)):
        path.write_text(f"admin_group: {group}\n")
        result = copyplan("check-config", path)
        assert (result.returncode, "would refuse" in result.stderr) == (0, missing)


@pytest.mark.parametrize("verb", ["export", "devices"])
def test_output_that_is_lost_is_a_failure(profile, verb):
    with open("/dev/full", "w") as full:
        command = [BIN / "copyplan", verb, "--profile", profile]
        result = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True, check=False)
    assert result.returncode == 1
    assert "No space left" in result.stderr
