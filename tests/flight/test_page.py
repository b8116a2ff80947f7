"""The flight report in a real browser."""

import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.support.flights import BROKEN, INSULATOR, save
from tests.support.painted import predictor
from tfdefect.flight.identity import Stamp
from tfdefect.flight.journal import File, open_journal
from tfdefect.flight.outputs import write_summaries

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
MARKUP = "<img src=x onerror=document.title=1>"

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")


@pytest.fixture(scope="module")
def page():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, chromium_sandbox=os.geteuid() != 0)
        yield browser.new_context(offline=True).new_page()
        browser.close()


def titles(page):
    return page.locator("#findings figcaption b").all_text_contents()


def test_findings_are_ranked_and_filtered_and_names_stay_text(page, tmp_path):
    flight, class_names = tmp_path / "flight", ("</script>" + MARKUP, "broken")
    save(flight / f"{MARKUP} #1.png", (*BROKEN[:5], 0.4))
    save(flight / "two.png", (*INSULATOR[:5], 0.6), BROKEN), save(flight / "clean.png")
    (flight / "<i>cut.png").touch()
    predictor(classes=class_names, defect_classes=class_names).predict(flight, tmp_path / "out")
    errors, requests = [], []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: requests.append(request.url))
    page.goto((tmp_path / "out/report.html").as_uri())

    assert page.locator(".card b").all_text_contents() == ["4", "2", "0", "0", "1", "1"]
    assert page.locator("#problems li").inner_text().startswith("<i>cut.png: not a readable")
    assert titles(page) == ["broken 0.80", f"{class_names[0]} 0.60", "broken 0.40"]
    widths = "() => Promise.all([...document.images].map((image) => image.decode().then(() => image.naturalWidth)))"
    assert page.evaluate(widths) == [224] * 3
    page.select_option("#class", "1")
    assert titles(page) == ["broken 0.80", "broken 0.40"]
    page.fill("#score", "0.5")
    assert titles(page) == ["broken 0.80"]
    page.fill("#score", "0")
    page.fill("#name", "#1")
    assert page.title() == "Inspection of flight"
    assert not errors
    assert all(address.startswith(("file:", "data:")) for address in requests)
    page.goto(page.locator("#findings a").evaluate("(link) => link.href"))
    assert page.evaluate("() => document.images[0].naturalWidth") == 96


def test_candidates_and_unrecognised_photos_are_shown(page, tmp_path):
    flight, doubtful = tmp_path / "flight", (*BROKEN[:5], 0.2)
    save(flight / "a.png", INSULATOR, doubtful), save(flight / "b.png", BROKEN), save(flight / "sky.png")
    predictor().predict(flight, tmp_path / "out")
    page.goto((tmp_path / "out/report.html").as_uri())
    assert page.locator(".card b").all_text_contents() == ["3", "1", "1", "1", "0", "0"]
    assert titles(page) == ["broken 0.80", "Review: broken 0.20"]
    page.select_option("#kind", "review")
    assert titles(page) == ["Review: broken 0.20"]
    assert page.locator("#unfamiliar li").text_content().startswith("sky.png: the model saw none")


def test_ten_thousand_photos_put_one_page_of_findings_in_the_document(page, tmp_path):
    out = tmp_path / "out"
    (result,) = predictor().predict(save(tmp_path / "0.png", BROKEN), out)
    with open_journal(out) as journal:
        sources = [File(f"{number}.png", result.path, Stamp()) for number in range(10_000)]
        journal.set_files([*journal.files(), *sources[1:]])
        for source in sources[1:]:
            journal.add(result.model_copy(update={"photo": source.name}), last=True)
        write_summaries(journal)
    page.goto((out / "report.html").as_uri())
    assert page.inner_text("#count") == "10,000 of 10,000 boxes"
    assert len(titles(page)) == 60
    page.click("#more")
    assert len(titles(page)) == 120
    page.fill("#name", "9999")
    assert len(titles(page)) == 1
    assert (out / "report.html").stat().st_size < 2_000_000
