"""copyplan analyze --html, in headless Chromium."""

import json

import pytest
from cli_support import RECORDED, answer
from pages import HOSTILE, LEAST_CONTRAST, MISPLACED
from profiler_files import Program, pytorch_profile, serving_program, write_pytorch

expect = pytest.importorskip("playwright.sync_api").expect


@pytest.fixture
def page_of(copyplan, visit, tmp_path):
    """The page, and the same report as JSON."""

    def make(source, prices=("--profile", RECORDED)):
        if isinstance(source, Program):
            source = write_pytorch(tmp_path / "serve.json", source)
        report = answer(copyplan("analyze", source, *prices, "--json", "--html", tmp_path / "page.html"))
        return visit(tmp_path / "page.html"), report

    return make


def hover(page, target, share=0.5):
    """Points at a share of the target's width. Another element may lie on top of it."""
    target.scroll_into_view_if_needed()
    # A scroll hides the tip, and its event comes with the next frame.
    page.evaluate("new Promise(requestAnimationFrame)")
    box = target.bounding_box()
    page.mouse.move(box["x"] + box["width"] * share, box["y"] + box["height"] / 2)
    return page.locator("#tip")


def test_the_findings_the_timeline_and_the_points_agree(page_of):
    page, report = page_of(serving_program())
    assert page.locator(".causes .site").all_inner_texts() == ["load", "encode N", "read"]
    fixes = [finding["fix"].replace("`", "") for finding in report["findings"]]
    assert page.locator(".remedy").all_inner_texts() == fixes

    lane = page.locator(".lane rect").first  # Its 270 columns share 774 ms.
    expect(hover(page, lane, 0.25).locator("td")).to_have_text(["Uploads", "2.87 ms", "load"])
    expect(hover(page, lane, 0.98).locator("td")).to_have_text(["Waiting", "2.87 ms", "read"])

    assert page.locator("#timeline .rank").all_text_contents() == ["1", "2", "3"]

    tip = hover(page, page.locator("#rates .chart .point").first)
    expect(tip).to_contain_text("loadCalls20Each100 MBRate5 GB/s")

    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        assert page.evaluate(LEAST_CONTRAST)["least"] >= 4.5
    assert page.evaluate(MISPLACED) == []
    page.set_viewport_size({"width": 375, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 375


def test_a_copy_at_the_measured_rate_lies_on_its_curve(page_of):
    series = json.loads(RECORDED.read_text())["profiles"][0]["series"]
    pinned = next(
        each for each in series if {**each, "points": 0} == {"strategy": "pinned/copy", "points": 0}
    )
    size, seconds, *_ = pinned["points"][-1]
    program = Program()
    program.copy("HtoD", size, seconds * 1e6, "Pinned", blocking=False)
    page, report = page_of(program)
    assert (report["findings"], page.locator("#findings").count()) == ([], 0)
    point = page.locator("#rates .chart .point").evaluate(
        "(dot) => [dot.cx.baseVal.value, dot.cy.baseVal.value]"
    )
    end = page.locator("#rates .chart .s3 .line").evaluate(
        "(line) => { const {x, y} = line.getPointAtLength(line.getTotalLength()); return [x, y]; }"
    )
    assert point == pytest.approx(end, abs=0.5)


def test_without_a_profile_there_are_points_and_no_curves(page_of, probed_db):
    page, report = page_of(serving_program(), prices=("--db", probed_db))
    if report["recoverable_seconds"] is not None:
        pytest.skip("this host has a GPU")
    assert (page.locator("#rates .chart .point").count(), page.locator("#rates .line").count()) == (3, 0)
    assert page.evaluate(MISPLACED) == []


def test_a_program_without_copies_gets_a_page(page_of):
    program = Program()
    program.kernel(100)
    page, _ = page_of(program)
    expect(page.locator(".lead")).to_contain_text("made no copy")
    assert page.locator(".chart").count() == 0


def test_hostile_names_stay_text(page_of, tmp_path):
    name = HOSTILE.replace("1", "a").replace("2", "b").replace("0", "") + "`x`"  # Numbers would become N.
    program = Program(gpu=name)
    with program.inside(name + "\n\t"):
        program.copy("HtoD", 10**9, 200_000)
    source = tmp_path / "<img src=x>.json"
    source.write_text(json.dumps(pytorch_profile(program)).replace('"python3"', json.dumps(name)))
    page, _ = page_of(source)
    for place in (".site", "#timeline figcaption", "#rates h3", "#sites td"):
        expect(page.locator(place).first).to_contain_text(name)
    expect(hover(page, page.locator("#rates .chart .point")).locator("b")).to_have_text(name + r"\x0a\x09")
    assert source.name in page.title()
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 1)
