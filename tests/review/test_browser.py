"""The page in a real browser, served by the real command."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from selenium import webdriver
from selenium.common.exceptions import StaleElementReferenceException
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

from pykeen_ate.curation.common.proposals import proposal_table
from pykeen_ate.curation.decisions import read_decisions
from tests.review.conftest import IDS, MARKUP, PATIENCE_SECONDS

CHROMIUM, DRIVER = shutil.which("chromium"), shutil.which("chromedriver")
OFFLINE = "--disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync"

pytestmark = pytest.mark.skipif(not (CHROMIUM and DRIVER), reason="needs chromium and chromedriver on the PATH")


class Browser(webdriver.Chrome):
    def wait(self, condition):
        waiting = WebDriverWait(self, PATIENCE_SECONDS, 0.02, ignored_exceptions=[StaleElementReferenceException])
        return waiting.until(lambda _: condition())

    def find(self, selector):
        return self.wait(lambda: self.find_element(By.CSS_SELECTOR, selector))

    def text(self, selector):
        return " ".join(self.wait(lambda: self.find(selector).text).split())

    def press(self, *keys):
        ActionChains(self).send_keys(*keys).perform()
        self.wait(lambda: self.find("body").get_attribute("aria-busy") != "true")

    def tab_to(self, selector):
        target = self.find(selector)
        for _ in range(60):
            if self.switch_to.active_element == target:
                return
            self.press(Keys.TAB)
        pytest.fail(f"The keyboard does not reach {selector}.")


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    options, downloads = webdriver.ChromeOptions(), tmp_path_factory.mktemp("downloads")
    options.binary_location = CHROMIUM
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    flags = ["--headless", "--disable-gpu", "--disable-dev-shm-usage", "--window-size=800,900", *OFFLINE.split()]
    for flag in (*flags, f"--user-data-dir={tmp_path_factory.mktemp('profile')}", *["--no-sandbox"] * is_root):
        options.add_argument(flag)
    options.add_experimental_option("prefs", {"download.default_directory": str(downloads)})
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    with Browser(options, webdriver.ChromeService(DRIVER)) as browser:
        browser.downloads = downloads
        yield browser


@pytest.fixture
def command(run, decisions):
    """Give a function that runs ``pykeen-ate review``, and gives the process and the first line that it prints."""
    processes = []

    def start():
        arguments = ["review", run, "--decisions", decisions, "--no-browser", "--device", "cpu"]
        script = "from pykeen_ate.cli import main; main()"
        processes.append(
            subprocess.Popen([sys.executable, "-c", script, *arguments], stdout=subprocess.PIPE, text=True)
        )
        return processes[-1], processes[-1].stdout.readline().strip()

    yield start
    for process in processes:
        process.kill()
        process.communicate()


def test_a_review_by_keyboard_from_a_run_to_an_export(browser, sheet, command, decisions):
    def decided():
        return [f"{row.decision} {row.head_name} is a {row.tail_name}" for row in read_decisions(decisions)]

    server, url = command()
    browser.get(url)
    first = browser.text("#proposal h1")
    browser.press("r")
    assert (browser.text(".last span"), decided()) == (f"Rejected: add {first}", [f"reject {first}"])
    assert browser.text("#proposal h1") != first
    browser.press("s")
    browser.press("u")
    browser.press("u")
    assert (browser.text("#proposal h1"), decided()) == (first, [])

    assert first == "red bird is a bird"
    assert browser.text(".replaces") == "Also removes red bird is a animal"
    assert browser.text(".term mark.name") == "bird"
    assert browser.text("figure li.removed").startswith("red bird")
    assert browser.text("figure + figure li:has(> ul > li.added) > span") == "bird"
    browser.press("a")
    assert browser.text("#proposal h1") == "red fish is a fish"
    browser.press("r")

    browser.press("/", "red bird", Keys.ENTER)
    browser.press(Keys.TAB, Keys.ENTER)
    assert browser.text(".edges") == "This is a … bird"
    browser.tab_to("button[value=head]")
    browser.press(Keys.ENTER)
    assert browser.text("#proposal h1").startswith("red bird is a ")

    browser.press("4")
    browser.press("pink bird", Keys.TAB, "A bird that is pink.", Keys.TAB, Keys.TAB, "bird")
    browser.tab_to(".fields button")
    browser.press(Keys.ENTER)
    for _ in range(20):
        if browser.text("#proposal h1") != "pink bird is a bird":
            browser.press("j")
    assert browser.text("#proposal h1") == "pink bird is a bird"
    browser.press("a")
    made = ["accept red bird is a bird", "reject red fish is a fish", "accept pink bird is a bird"]
    assert sorted(decided()) == sorted(made)

    browser.press("1")
    server.kill()
    server.wait()
    browser.press("a")
    assert browser.text("#failure").startswith("Not saved. The server does not answer.")
    assert sorted(decided()) == sorted(made)

    browser.get(command()[1])
    browser.find("#proposal")
    assert "red bird is a bird" not in browser.text(".queue")
    assert "red fish is a fish" not in browser.text(".queue")
    browser.press("5")
    browser.tab_to("[name=first_id]")
    browser.press("ZOO:0100000")
    browser.tab_to("[aria-label='Download KGCL']")
    browser.press(Keys.ENTER)
    browser.wait((browser.downloads / "changes.kgcl").exists)
    assert (browser.downloads / "changes.kgcl").read_text().splitlines() == [
        "create node ZOO:0100000 'pink bird'",
        "add definition 'A bird that is pink.' to ZOO:0100000",
        f"create edge {IDS['red bird']} rdfs:subClassOf {IDS['bird']}",
        f"create edge ZOO:0100000 rdfs:subClassOf {IDS['bird']}",
        f"delete edge {IDS['red bird']} rdfs:subClassOf {IDS['animal']}",
    ]


def test_by_mouse_with_an_alternative_and_a_failed_write(browser, page, decisions, edge):
    rows = [edge("blue fish", "bird", "remove"), edge("red snail", "animal", "remove")]
    proposal_table(rows).to_csv(decisions, sep="\t", index=False)
    browser.get(page.server.url + "audit")
    statement = browser.text("#proposal h1")
    browser.find("[name=instead]").click()
    assert browser.text(".last b") == "Accepted:"
    (chosen,) = read_decisions(decisions)
    assert (chosen.action, chosen.replaces_names.replace("-[is a]->", "is a")) == ("add", statement)

    statement = browser.text("#proposal h1")
    decisions.unlink()
    decisions.mkdir()
    browser.find("button.reject").click()
    assert browser.text("#failure").startswith("Not saved.")
    assert browser.text("#proposal h1") == statement


def test_a_double_click_decides_one_proposal(browser, sheet, page, decisions):
    browser.get(page.server.url + "suggestions")
    first, box = browser.text("#proposal h1"), browser.find("button.reject").rect
    for count in (1, 2):  # the second click comes once the next proposal is shown
        for kind in ("mousePressed", "mouseReleased"):
            event = {"type": kind, "x": box["x"] + 9, "y": box["y"] + 9, "button": "left", "clickCount": count}
            browser.execute_cdp_cmd("Input.dispatchMouseEvent", event)
        browser.wait(lambda: browser.text("#proposal h1") != first)
        box = browser.find("button.reject").rect
    browser.press("j")
    assert len(read_decisions(decisions)) == 1


def test_undo_under_a_filter_shows_the_row_and_says_so(browser, sheet, page, decisions):
    browser.get(page.server.url + "suggestions")
    browser.find("#proposal")
    browser.press("r")
    browser.get(page.server.url + "suggestions?under=fish")
    browser.press("u")
    assert browser.text("#undone") == "Undone: your rejection of “add red bird is_a bird”."
    assert (browser.text("#proposal h1"), len(read_decisions(decisions))) == ("red bird is a bird", 0)


def test_a_better_parent_can_be_chosen_undone_and_chosen_again(browser, page, predictor, decisions, edge):
    proposal_table([wrong := edge("blue fish", "bird", "remove")]).to_csv(decisions, sep="\t", index=False)
    suggestions = page.listed("suggestions")
    browser.get(page.server.url + "audit")
    browser.find("[name=instead]").click()
    assert browser.text(".last b") == "Accepted:"
    browser.press("u")
    assert browser.text("#proposal .top > div") == "REMOVE blue fish is a bird"
    assert page.listed("suggestions") == suggestions
    assert not any(words.startswith("add") for words in page.listed("audit"))
    browser.find("li + li [name=instead]").click()
    assert browser.text(".last b") == "Accepted:"
    assert wrong.edge in predictor.outcome(decisions).removed


def test_a_download_is_held_back_if_it_lacks_what_the_page_has_not_told_of(browser, page, edge):
    page.get("audit")
    page.post("decide", row=edge("green fish", "white bird"), verb="accept")
    browser.get(page.server.url + "decisions")
    assert browser.text("#downloads li:nth-child(2) p") == "It holds every accepted change."
    page.post("decide", row=page.shown("audit", finding="redundant"), verb="accept")  # in another tab
    browser.find("[aria-label='Download ROBOT template']").click()
    assert browser.text("#changed").startswith("Nothing was downloaded.")
    assert "a ROBOT template can only add" in browser.text("#downloads details[open]")
    assert not (browser.downloads / "changes.robot.tsv").exists()
    browser.find("[aria-label='Download ROBOT template']").click()
    browser.wait((browser.downloads / "changes.robot.tsv").exists)

    page.post("new", name="pink bird", parent="bird")
    page.post("decide", row=next(x for x in page.rows("requests") if x.finding == "suggested parent"), verb="accept")
    browser.get(page.server.url + "decisions")
    browser.find("[name=first_id]").send_keys("0100000")
    browser.find("[aria-label='Download ROBOT template']").click()
    assert browser.text("#failure").startswith("Not downloaded. The first id must have a prefix")


@pytest.mark.parametrize(("scheme", "background"), [("light", "255, 255, 255"), ("dark", "21, 24, 28")])
def test_every_view_fits_runs_no_text_and_fetches_nothing(browser, page, edge, scheme, background):
    page.get("audit")
    page.post("decide", row=edge(MARKUP, "green snail", replaces=["snail", "animal"]), verb="reject")
    browser.get("about:blank")
    browser.get_log("browser")
    browser.get_log("performance")
    browser.execute_cdp_cmd(
        "Emulation.setEmulatedMedia", {"features": [{"name": "prefers-color-scheme", "value": scheme}]}
    )
    with_markup = ["audit?finding=redundant", f"term?id={IDS[MARKUP]}", "search?q=onerror", "decisions"]
    for view in (*with_markup, "suggestions", "requests", "new"):
        browser.get(page.server.url + view)
        assert view not in with_markup or MARKUP in browser.text("main")
        assert browser.title.endswith("zoo review")
        assert background in browser.find("body").value_of_css_property("background-color")
        assert browser.execute_script("return [innerWidth, document.documentElement.scrollWidth <= innerWidth]") == [
            800,
            True,
        ]
    assert browser.get_log("browser") == []
    events = (json.loads(entry["message"])["message"] for entry in browser.get_log("performance"))
    fetched = {event["params"]["request"]["url"] for event in events if event["method"] == "Network.requestWillBeSent"}
    assert page.server.url + "review.js" in fetched
    assert all(address.startswith((page.server.url, "data:")) for address in fetched)
