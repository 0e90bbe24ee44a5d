"""The page in headless Chromium."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

import aortaseg_metrics as am

CHROMIUM, DRIVER = shutil.which("chromium") or shutil.which("chromium-browser"), shutil.which("chromedriver")
pytestmark = pytest.mark.skipif(not (CHROMIUM and DRIVER), reason="Chromium and chromedriver are not installed")

FLAGS = (
    "--headless=new",
    "--no-sandbox",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND",
)
# Each case's name, and the length of its prediction against a reference of 8.
LENGTHS = {"<script>": 20, "a_b&c": 10, '"><img src=x>': 0, "case10": 7, "case9": 5}


@pytest.fixture(scope="module")
def browser():
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = CHROMIUM
    for flag in FLAGS:
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    # Given the driver's path, Selenium downloads nothing and sends no statistics.
    with webdriver.Chrome(options, webdriver.ChromeService(DRIVER)) as driver:
        yield driver


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    def block(length):
        return np.pad(np.ones((4, 4, length), np.uint8), ((2, 2), (2, 2), (1, 23 - length)))

    settings = {"structures": {"<b>": 1, "a&b": 1}, "branches": ["<b>"], "empty_distance": "skip"}
    results = am.evaluate_case([block(n) for n in LENGTHS.values()], [block(8)] * 5, spacing=(1, 1, 1), **settings)
    records = [
        replace(record, name=name, masks=record.masks if name == "<script>" else None, notes=[name])
        for record, name in zip(results.records, LENGTHS, strict=True)
    ]
    results = am.Results(records, results.config, failures={"<i>": "</p><script>"})
    return am.write_report(results, tmp_path_factory.mktemp("page"))


def show(browser, path, width=1280, height=720):
    size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
    browser.get(path.as_uri())


def find(browser, selector):
    return browser.find_elements("css selector", selector)


def column(browser, number):
    return [cell.text for cell in find(browser, f"#cases > div td:nth-child({number})")]


def on_screen(browser, element):
    return browser.execute_script(
        "const box = arguments[0].getBoundingClientRect(); return box.top >= 0 && box.bottom <= innerHeight", element
    )


def test_it_loads_without_errors_or_requests_and_names_stay_text(browser, report):
    browser.get_log("performance")
    show(browser, report)
    events = [json.loads(entry["message"])["message"] for entry in browser.get_log("performance")]
    asked = [event["params"] for event in events if event["method"] == "Network.requestWillBeSent"]
    addresses = {each["request"]["url"] for each in asked if each["documentURL"] == report.as_uri()}
    assert {address for address in addresses if not address.startswith("data:")} == {report.as_uri()}
    assert browser.get_log("browser") == []
    assert set(column(browser, 1)) == set(LENGTHS)
    assert len(find(browser, "script")) == 1
    assert [cell.text for cell in find(browser, "#branches th")] == ["Case", "<b>"]
    assert [image.get_property("naturalWidth") > 0 for image in find(browser, "img")] == [True] * 4


def test_sorting(browser, report):
    show(browser, report)
    case, _, hd95, *_ = find(browser, "#cases > div th button")
    hd95.click()
    assert column(browser, 3) == ["1.00", "2.00", "3.00", "12.00", "–"]
    hd95.click()
    assert column(browser, 3) == ["12.00", "3.00", "2.00", "1.00", "–"]
    assert column(browser, 1)[0] == "<script>"
    case.click()
    assert column(browser, 1)[-3:] == ["a_b&c", "case9", "case10"]
    assert browser.get_log("browser") == []


def test_the_latex_button_saves_the_table(browser, report, tmp_path):
    from selenium.webdriver.support.wait import WebDriverWait

    show(browser, report)
    browser.execute_cdp_cmd("Browser.setDownloadBehavior", {"behavior": "allow", "downloadPath": str(tmp_path)})
    find(browser, "#results .export summary")[1].click()
    find(browser, "[data-save='results.tex']")[0].click()
    saved = tmp_path / "results.tex"
    WebDriverWait(browser, 30, 0.05).until(lambda _: saved.exists() and saved.stat().st_size)
    assert r"a\&b & 5 &" in saved.read_text()


@pytest.mark.parametrize("width", [360, 800, 1280])
def test_the_page_never_scrolls_sideways(browser, report, width):
    show(browser, report, width)
    browser.execute_script("for (const each of document.querySelectorAll('details')) each.open = true")
    assert browser.execute_script("return document.documentElement.scrollWidth") <= width


def test_the_first_screen_shows_the_lost_arch_vessels_and_one_click_their_picture(browser, data, tmp_path):
    path = am.write_report(am.evaluate_folders(data / "pairs/pred", data / "pairs/ref"), tmp_path)
    for size in ((1280, 720), (390, 844)):
        show(browser, path, *size)
        card = find(browser, ".card")[0]
        assert on_screen(browser, card)
        assert all(words in card.text for words in ("s0327", "The aorta is good", "lacks 3 arch vessels"))
        card.click()
        picture = find(browser, "article:target img")[0]
        assert on_screen(browser, picture)
        assert picture.get_attribute("alt") == "Agreement, case s0327"
