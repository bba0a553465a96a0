"""copyplan compare, on fleets of made-up exports."""

import gzip
import json

import pytest
from cli_support import RECORDED, refused
from fleets import made_up_fleet, slow_down, write_fleet


@pytest.fixture
def compare(copyplan, tmp_path):
    """Gives the JSON, with "named": the host and label of each device that trails."""

    def run(fleet):
        done = copyplan("compare", "--json", *write_fleet(fleet, tmp_path))
        result = json.loads(done.stdout)
        assert (done.returncode, result["ok"]) == ((1, False) if result["trailing"] else (0, True))
        return result | {"named": [(each["host"], each["device"]) for each in result["trailing"]]}

    return run


def test_one_slow_device_of_1600_is_named_alone(compare):
    fleet = made_up_fleet(200)
    slow = fleet["node137"]["profiles"][5]
    slow_down(slow, 2)
    slow["readings"]["link"]["width"] = 8
    result = compare(fleet)
    assert result["named"] == [("node137", "cuda:5")]
    assert result["trailing"][0]["share"] == pytest.approx(0.5, abs=0.04)
    assert result["trailing"][0]["differences"] == ["its link under load is Gen5 x8, not Gen5 x16"]
    assert [(group["devices"], group["hosts"]) for group in result["groups"]] == [(1600, 200)]


def test_the_text_says_who_trails_and_by_how_much(copyplan, tmp_path):
    fleet = made_up_fleet(3, gpus=2)
    assert copyplan("compare", *write_fleet(fleet, tmp_path)).stdout.endswith("Trailing: 0 of 6 devices.\n")
    slow_down(fleet["node001"]["profiles"][0], 3, ["download"])
    fleet["node001"]["host"] = "node001\x1b[2J"
    done = copyplan("compare", *write_fleet(fleet, tmp_path))
    assert done.returncode == 1
    assert "node001\\x1b[2J cuda:0 (NVIDIA H200) at 0000:1b:00.0 is at 3" in done.stdout
    assert "GB/s down\n" in done.stdout
    assert "GB/s up\n" not in done.stdout


def test_the_sound_devices_set_the_mark_where_half_are_slow(compare):
    fleet = made_up_fleet(4, gpus=2)
    for export in fleet.values():
        slow_down(export["profiles"][1], 2)
    assert sorted(compare(fleet)["named"]) == [(host, "cuda:1") for host in fleet]


def set_fingerprint(profiles, **values):
    for profile in profiles:
        profile["device"]["fingerprint"].update(values)
        slow_down(profile, 2)


def test_other_models_platforms_and_slots_are_groups_of_their_own(compare):
    fleet = made_up_fleet(8, gpus=3)
    for export in fleet.values():
        set_fingerprint(export["profiles"][2:], link="PCIe 5 x8")
    for host in ("node000", "node001"):
        set_fingerprint(fleet[host]["profiles"], cpu="Older CPU")
    fleet["node002"]["profiles"][0]["device"]["name"] = "Lesser GPU"
    slow_down(fleet["node002"]["profiles"][0], 4)
    result = compare(fleet)
    assert result["named"] == []
    assert sorted(group["devices"] for group in result["groups"]) == [1, 2, 4, 6, 11]


def test_a_slot_that_few_hosts_have_is_no_excuse(compare):
    fleet = made_up_fleet(8, gpus=2)
    for host in ("node003", "node004"):
        set_fingerprint(fleet[host]["profiles"][:1], link="PCIe 4 x16")
    result = compare(fleet)
    assert sorted(result["named"]) == [("node003", "cuda:0"), ("node004", "cuda:0")]
    assert result["trailing"][0]["differences"] == ["its fastest link is PCIe 4 x16, not PCIe 5 x16"]


def test_a_starved_socket_shows_only_with_all_gpus_at_once(compare):
    fleet = made_up_fleet(5, gpus=4)
    for host, export in fleet.items():
        for ordinal, profile in enumerate(export["profiles"]):
            by_design, by_fault = ordinal < 2, (host, ordinal) == ("node002", 3)
            profile["readings"]["shared"] = {"others": ["a", "b", "c"], "one_card": False, "bytes": 10**9}
            for way in ("upload", "download"):
                profile["readings"]["shared"] |= {
                    f"{way}_alone_seconds": 0.02,
                    f"{way}_together_seconds": 0.04 if by_design or by_fault else 0.02,
                }
    result = compare(fleet)
    assert result["named"] == [("node002", "cuda:3")]
    assert [each["rate"] for each in result["trailing"][0]["shortfalls"]] == ["h2d_at_once", "d2h_at_once"]


def test_a_profile_of_other_hardware_is_left_out(compare):
    fleet = made_up_fleet(2, gpus=2)
    slow_down(fleet["node000"]["profiles"][1], 3)
    fleet["node000"]["imported"] = ["cuda-node000-1"]
    result = compare(fleet)
    assert (result["named"], result["devices"]) == ([], 3)
    assert "other hardware" in result["left_out"][0]


def test_files_that_cannot_be_read_are_named_and_the_rest_compared(copyplan, tmp_path):
    slow = made_up_fleet(1, gpus=1)["node000"]
    slow_down(slow["profiles"][0], 2)
    del slow["host"]
    (tmp_path / "old.json.gz").write_bytes(gzip.compress(json.dumps(slow).encode()))
    (tmp_path / "empty.json").touch()
    done = copyplan("compare", "--json", "empty.json", RECORDED, "old.json.gz", "absent.json", cwd=tmp_path)
    result = json.loads(done.stdout)
    assert (done.returncode, result["ok"]) == (2, False)
    assert [each["host"] for each in result["trailing"]] == ["old.json.gz"]
    assert [error.partition(":")[0] for error in result["errors"]] == ["empty.json", "absent.json"]
    assert "absent.json: No such file" in refused(copyplan("compare", "absent.json"), 2)
