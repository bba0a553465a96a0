"""copyplan report, in headless Chromium."""

import json
import re
import shutil
import xml.etree.ElementTree as ElementTree

import pytest
from harness import ROOT
from pages import HOSTILE, LEAST_CONTRAST, MISPLACED

expect = pytest.importorskip("playwright.sync_api").expect

RECORDED = ROOT / "test/profiles/nvidia.json"
PINNED_UPLOAD = {"strategy": "pinned/copy", "points": 0}


def write_report(copyplan, path, *options):
    done = copyplan("report", "-o", path, "--no-measure", *options)
    assert done.returncode == 0, done.stderr
    return path


@pytest.fixture(scope="module")
def report(copyplan, tmp_path_factory):
    return write_report(copyplan, tmp_path_factory.mktemp("report") / "report.html", "--profile", RECORDED)


def test_the_crossovers_are_those_of_the_planner(copyplan, visit, report):
    page = visit(report)
    for direction, name in (("h2d", "Host to device"), ("d2h", "Device to host")):
        done = copyplan("crossovers", "--profile", RECORDED, "--direction", direction, "--json")
        ranges = [each for each in json.loads(done.stdout)["ranges"] if each["from_bytes"] < 1 << 30]
        chart = page.locator(f"#device-0 [aria-label^='{name}, time']")
        assert len(ranges) > 1
        assert chart.locator(".crossover").count() == len(ranges) - 1
        assert chart.locator(".spread").count() == chart.locator(".line").count() >= 4


def test_hover_shows_the_measured_value(visit, report):
    series = json.loads(RECORDED.read_text())["profiles"][0]["series"]
    pinned = next(each for each in series if {**each, "points": 0} == PINNED_UPLOAD)
    size, seconds, *_ = pinned["points"][-1]
    page = visit(report)
    page.locator("#device-0 .chart").first.locator(".spot rect").last.hover()
    expect(page.locator("#tip b")).to_contain_text("1 GiB: pageable/staged is best")
    shown = page.locator("#tip tr", has_text="pinned/copy").locator("td").nth(2).inner_text()
    assert float(shown.removesuffix(" GB/s")) == pytest.approx(size / seconds / 1e9, rel=0.01)
    page.mouse.move(0, 0)
    expect(page.locator("#tip")).to_be_hidden()


def test_the_keyboard_steps_through_the_values(visit, report):
    page = visit(report)
    page.locator("nav a").last.focus()
    tip = page.locator("#tip b")
    page.keyboard.press("Tab")
    expect(tip).to_contain_text("1 KiB: ")
    page.keyboard.press("End")
    expect(tip).to_contain_text("1 GiB: ")
    page.keyboard.press("ArrowLeft")
    expect(tip).not_to_contain_text("1 GiB: ")
    page.keyboard.press("Escape")
    expect(tip).to_be_hidden()


def test_the_map_names_the_winner_by_reuse(copyplan, visit, report):
    page = visit(report)
    page.locator("#device-0 [aria-label^='Host to device, allocating']").locator(".spot rect").last.hover()
    done = copyplan("plan", "1GiB", "--profile", RECORDED, "--memory", "any", "--reuse", 1024, "--json")
    expect(page.locator("#tip")).to_contain_text(
        "Used 1,024 times" + json.loads(done.stdout)["best"]["strategy"]
    )


@pytest.mark.parametrize("name", ["report.html", "plot.svg"])
def test_it_is_legible_in_both_themes(copyplan, visit, report, name):
    plot = name.endswith(".svg")
    page = visit(write_report(copyplan, report.with_name(name), "--profile", RECORDED) if plot else report)
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        contrast = page.evaluate(LEAST_CONTRAST)
        assert (contrast["back"] > 0.5) == (scheme == "light")
        assert contrast["count"] > 30
        assert contrast["least"] >= 4.5
    assert page.evaluate(MISPLACED) == []


def test_lines_differ_without_their_colour(visit, report):
    chart = visit(report).locator(".chart").first
    dashes = chart.locator(".line").evaluate_all(
        "all => all.map((line) => getComputedStyle(line)).map((s) => s.strokeDasharray + s.strokeWidth)"
    )
    assert len(set(dashes)) == len(dashes) == chart.locator(".leader + .name").count()


def test_hostile_names_stay_text(copyplan, visit, tmp_path):
    export = json.loads(RECORDED.read_text())
    for profile in export["profiles"]:
        profile["device"]["name"] = HOSTILE + "\uffff\x1b"
        profile["device"]["fingerprint"].update(driver=HOSTILE, cpu=HOSTILE, kernel=HOSTILE, link=HOSTILE)
        profile["disturbance"] = HOSTILE
        profile["unavailable"] = [{"strategy": "svm/map", "reason": HOSTILE, "failed": True}]
        for life in profile["buffer_lives"]:
            life["flags"] = HOSTILE
    source = tmp_path / "<img src=x>.json"
    source.write_text(json.dumps(export))

    page = visit(write_report(copyplan, tmp_path / "hostile.html", "--profile", source))
    assert HOSTILE in page.locator("h2").first.inner_text()
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 1)

    plot = ElementTree.parse(write_report(copyplan, tmp_path / "hostile.svg", "--profile", source))
    assert HOSTILE in plot.find("{*}title").text
    assert plot.find(".//{*}script") is None


def test_the_policy_stops_a_script_that_is_not_the_pages_own(browser, report, tmp_path):
    tampered = tmp_path / "tampered.html"
    tampered.write_text(report.read_text().replace("<main>", "<script>document.title = 'ran'</script><main>"))
    page = browser.new_page()
    page.goto(tampered.as_uri())
    assert page.title() == "copyplan report"
    page.close()


def test_history_and_findings_from_a_real_database(copyplan, visit, probed_db, tmp_path):
    export = json.loads(copyplan("export", "--db", probed_db, "--device", "opencl:0").stdout)
    export["profiles"][0]["readings"]["upload_seconds"] = export["profiles"][0]["readings"]["bytes"] / 1.25e6
    (tmp_path / "slow.json").write_text(json.dumps(export))
    assert copyplan("import", "--db", probed_db, tmp_path / "slow.json").returncode == 0

    page = visit(write_report(copyplan, tmp_path / "report.html", "--db", probed_db, "--device", "opencl:0"))
    spots = page.locator("[aria-label^='Bandwidth in each stored probe'] .spot rect")
    assert spots.count() == 2
    spots.last.hover()
    expect(page.locator("#tip")).to_contain_text("1.25 MB/s")
    expect(page.locator(".finding", has_text="bandwidth_history").locator(".badge")).to_have_text(
        re.compile("warn|fail")
    )


def test_a_profile_without_curves_still_gets_a_page(copyplan, tmp_path):
    export = json.loads(RECORDED.read_text())
    for profile in export["profiles"]:
        profile["series"] = [each for each in profile["series"] if each.get("term", "transfer") != "transfer"]
    (tmp_path / "bare.json").write_text(json.dumps(export))
    done = copyplan("report", "-o", "-", "--no-measure", "--profile", tmp_path / "bare.json")
    assert "Nothing was measured." in done.stdout
    assert (
        copyplan("report", "-o", tmp_path / "plot.svg", "--profile", tmp_path / "bare.json").returncode == 6
    )


def test_a_bad_output_is_refused_and_nothing_is_lost(copyplan, tmp_path):
    source = shutil.copy(RECORDED, tmp_path / "gpu.json")
    for output, code, cause in (
        (source, 2, "would be lost"),
        (tmp_path / "missing" / "plot.svg", 2, "No such file"),
        ("/dev/full", 1, "No space left"),
    ):
        done = copyplan("report", "-o", output, "--no-measure", "--profile", source)
        assert (done.returncode, cause in done.stderr) == (code, True), done.stderr
    assert source.read_bytes() == RECORDED.read_bytes()
