"""The flight report in a real browser."""

import json
import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

import tfdefect
from tests.support.demo_flights import oracle
from tests.support.flights import BROKEN, INSULATOR, rows, save
from tests.support.painted import predictor
from tfdefect.flight.identity import Stamp
from tfdefect.flight.journal import File, open_journal
from tfdefect.flight.outputs import write_summaries

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
MARKUP = "<img src=x onerror=document.title=1>"
OTHER = "</script>" + MARKUP  # the name of a class

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, chromium_sandbox=os.geteuid() != 0)
        yield browser
        browser.close()


@pytest.fixture
def visit(browser):
    """Opens a folder's report, offline, in a browser that has never seen it. No script may fail or ask a server."""
    faults, pages = [], []

    def visit(folder, **options):
        pages.append(page := browser.new_page(offline=True, **options))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda sent: sent.url.startswith(("file:", "data:", "blob:")) or faults.append(sent.url))
        page.goto((folder / "report.html").as_uri())
        return page

    yield visit
    for page in pages:
        page.close()
    assert faults == []


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    flight, names = tmp_path_factory.mktemp("flight"), (OTHER, "broken")
    save(flight / f"{MARKUP} #1.png", (*BROKEN[:5], 0.4)), save(flight / "doubt.png", (1, 5, 5, 25, 25, 0.2))
    save(flight / "two.png", (*INSULATOR[:5], 0.6), (*BROKEN[:5], 0.868)), save(flight / "clean.png")
    (flight / "<i>cut.png").touch()
    return predictor(classes=names, defect_classes=names).predict(flight, tmp_path_factory.mktemp("out")).folder


def listed(page, part="b"):
    """From the top, of the list in sight."""
    script = "(rows, part) => rows.sort((a, b) => a.offsetTop - b.offsetTop).map((row) => row.querySelector(part))"
    return page.locator(".row:visible").evaluate_all(f"{script[:-1]}?.textContent ?? '')", part)


def type_keys(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def downloaded(page, button, path):
    with page.expect_download() as download:
        page.click(button)
    download.value.save_as(path)
    return path


def drag(page, *corners):
    """From one (x, y) in the pixels of the photo to another."""
    script = "(svg, [x, y]) => new DOMPoint(x, y).matrixTransform(svg.getScreenCTM()).toJSON()"
    for corner, act in zip(corners, (page.mouse.down, page.mouse.up), strict=True):
        point = page.locator("#photo > svg").evaluate(script, list(corner))
        page.mouse.move(point["x"], point["y"])
        act()


def test_filters_count_each_other_and_names_stay_text(visit, out):
    page = visit(out)
    assert listed(page) == ["broken 0.87", f"{OTHER} 0.60", "broken 0.40", "broken 0.20"]
    page.fill("[name=score]", "0.87")  # of a score of 0.868
    assert listed(page) == ["broken 0.87"]
    assert page.locator("[name=class] option").all_text_contents() == ["All classes (1)", f"{OTHER} (0)", "broken (1)"]
    page.fill("[name=score]", "0")
    page.select_option("[name=kind]", "candidate")
    assert listed(page) == ["broken 0.20"]
    page.select_option("[name=kind]", "")
    page.fill("[name=find]", "#1")
    assert listed(page) == ["broken 0.40"] and page.inner_text("#defects .facts a") == f"{MARKUP} #1.png"
    assert page.title().startswith("Inspection of flight")


def test_back_and_a_reload_bring_back_the_filters_applied(visit, out):
    page = visit(out)
    page.select_option("[name=class]", "broken")
    type_keys(page, "j")

    def assert_as_left():
        expect(page.locator("#defects .facts h2")).to_contain_text("broken 0.40")
        assert page.input_value("[name=class]") == "broken" and len(listed(page)) == 3

    page.click("#defects .facts a")
    assert page.inner_text("#photos h2").startswith(MARKUP)
    page.go_back()
    assert_as_left()
    page.goto("data:text/html,elsewhere")
    page.go_back()
    assert_as_left()
    page.reload()
    assert_as_left()


def test_marks_by_keyboard_outlast_a_reload_and_reach_a_colleague_and_a_crew(visit, out, tmp_path):
    page = visit(out)
    type_keys(page, "n", *"=fur", "Enter", "r", "f", "u", "r", "x")
    page.reload()
    assert listed(page, ".badge") == ["real", "false", "unsure", ""]
    marks = downloaded(page, "#save", tmp_path / "marks.json")

    colleague = visit(out)
    for wrong in ("{", json.dumps(json.loads(marks.read_text()) | {"model": "another"})):
        colleague.set_input_files("#file", {"name": "x.json", "mimeType": "text/plain", "buffer": wrong.encode()})
        expect(colleague.locator("#message")).to_contain_text("damaged" if wrong == "{" else "another model")
    assert listed(colleague, ".badge") == [""] * 4
    colleague.set_input_files("#file", marks)
    expect(colleague.locator("#message")).to_contain_text("Loaded 4 marks")
    assert listed(colleague, ".badge") == ["real", "false", "unsure", ""]

    colleague.click("[data-tab=work]")
    assert colleague.inner_text("#work-summary").endswith("1 unsure, 1 not yet marked, 1 photo not examined.")
    (row,) = rows(downloaded(colleague, "#download", tmp_path / "list.csv"))
    assert (row["class"], row["note"], row["photo"], row["xmin"]) == ("broken", "'=fur", "two.png", "40")
    colleague.click("[data-tab=defects]")
    colleague.emulate_media(media="print")
    expect(colleague.locator("#work tbody tr")).to_be_visible()


def test_a_later_note_does_not_displace_a_colleagues_verdict(visit, out, tmp_path):
    first, second = visit(out), visit(out)
    type_keys(first, "n", "a", "Enter", "r")
    type_keys(second, "n", "b", "Enter")
    files = [downloaded(page, "#save", tmp_path / f"{number}.json") for number, page in enumerate((second, first))]
    for page, file in zip((first, second), files, strict=True):
        page.set_input_files("#file", file)
        expect(page.locator("#message span")).to_have_text(f"Loaded 1 mark from {file.name}.")
        page.click("[data-tab=work]")
        assert page.inner_text("#work td:last-child") == "a · b"


def test_a_crowded_photo_can_be_checked_by_eye(visit, tmp_path):
    save(tmp_path / "a.png", *((0, x, 8, x + 10, 30, 0.9) for x in range(0, 90, 15)))
    assert predictor(max_detections=4).predict(tmp_path / "a.png", tmp_path / "out").unexamined == 1
    type_keys(page := visit(tmp_path / "out"), "c")
    marks = downloaded(page, "#save", tmp_path / "marks.json")
    assert tfdefect.dataset_from_marks(tmp_path / "out", marks, tmp_path / "new").photos == 1


def test_any_photo_is_found_and_a_missed_defect_becomes_training_data(visit, out, tmp_path):
    page = visit(out)
    page.click("text=1 not examined")
    assert listed(page) == ["<i>cut.png"] and page.inner_text("#photo .empty").startswith("Not examined: ")
    page.click("text=1 passed")
    assert listed(page) == ["clean.png"]
    page.select_option("#drawn-class", "broken")
    type_keys(page, "m")
    drag(page, (60, 40), (20, 10))
    type_keys(page, "c")
    page.reload()
    assert page.locator("#photos .chip").count() == 1

    marks = downloaded(page, "#save", tmp_path / "marks.json")
    dataset = tfdefect.load_dataset(tfdefect.dataset_from_marks(out, marks, tmp_path / "new"))
    ((photo,),) = dataset.splits.values()
    assert photo.name.startswith("clean") and photo.annotations.boxes.tolist() == [[20, 10, 60, 40]]


def test_a_moved_folder_has_its_pictures_its_map_and_marks_made_in_python(visit, tmp_path):
    flight = tfdefect.write_demo_flight(tmp_path / "flight", towers=2, photos=2, frames=6)
    inspection = oracle(flight).predict(flight, tmp_path / "out")
    first, count = inspection.defects[0], sum(defect.best.result.stop == 2 for defect in inspection.defects)
    inspection.save_marks(tmp_path / "marks.json", {first.id: "real"})
    shutil.rmtree(flight)
    page = visit(shutil.move(tmp_path / "out", tmp_path / "moved #1 é"), viewport={"width": 820, "height": 1100})

    load = "(node) => Object.assign(new Image(), {src: node.getAttribute('href') ?? node.src})"
    widths = f"(nodes) => Promise.all(nodes.map({load}).map((image) => image.decode().then(() => image.width)))"
    assert set(page.locator("#defects :is(img, image)").evaluate_all(widths)) == {224, 256}
    assert page.evaluate("document.documentElement.scrollWidth") == 820
    assert page.locator("#whole .chosen").count() == 1
    near = page.locator("#close-up > svg").evaluate("(svg) => svg.viewBox.baseVal.width")
    type_keys(page, "+")
    assert page.locator("#close-up > svg").evaluate("(svg) => svg.viewBox.baseVal.width") == pytest.approx(near / 1.6)

    page.set_input_files("#file", tmp_path / "marks.json")
    expect(page.locator("#message")).to_contain_text("Loaded 1 mark")
    page.click("[data-tab=map]")
    assert page.locator("#route .stop.real text").text_content() == str(first.best.result.stop)
    page.click("#route .stop:has(text:text-is('2'))")
    page.click("#map .facts a >> nth=0")
    assert page.inner_text("#defects .count").startswith(f"{count} of {len(inspection.defects)} shown")


@pytest.mark.slow
def test_twenty_thousand_photos_are_all_there_but_few_are_in_the_document(visit, tmp_path):
    out = tmp_path / "out"
    (result,) = predictor().predict(save(tmp_path / "0.png", BROKEN), out)
    unlinked = result.with_boxes([one.model_copy(update={"defect_id": None}) for one in result.all_boxes])
    with open_journal(out) as journal:
        sources = [File(f"{number}.png", result.path, Stamp()) for number in range(20_000)]
        journal.set_files([*journal.files(), *sources[1:]])
        for source in sources[1:]:
            journal.add(unlinked.model_copy(update={"photo": source.name}), last=True)
        write_summaries(journal)
    page = visit(out)
    assert page.inner_text("#defects .count").startswith("20,000 of 20,000 shown")
    page.locator("#defects .list").evaluate("(list) => list.scrollTo(0, list.scrollHeight)")
    expect(page.locator(".row", has_text="9999.png")).to_be_in_viewport()
    assert page.evaluate("document.querySelectorAll('*').length") < 1000
    page.fill("[name=find]", "19999")
    assert len(listed(page)) == 1
