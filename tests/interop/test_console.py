"""The console in Chromium. Each test also fails at any error, and at any answer of the API that its
OpenAPI description does not allow. With `CORELANE_SCREENSHOTS`, a folder, it leaves pictures."""

import base64
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import jsonschema
import pytest
from playwright.sync_api import expect, sync_playwright

from harness.brokers import HOST, Corelane, free_port
from harness.cache import SUITE

DESCRIPTION = json.loads((SUITE.parents[1] / "src/http/api/openapi.json").read_text())
MARKUP = "<img src=x onerror=alert(1)>"
PATIENCE_MS = 60_000
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


class Console:
    def __init__(self, broker, page):
        self.broker, self.page = broker, page
        self.url = f"http://{broker.settings['http.listener']}/"

    def run(self, *arguments, records=()):
        command = [self.broker.binary(), *arguments, "--bootstrap-server", self.broker.address]
        lines = "".join(json.dumps(it) + "\n" for it in records)
        return subprocess.check_output(command, input=lines, text=True)

    def open(self, path):
        self.page.goto(f"{self.url}#/{path}")

    def press(self, name):
        dialog = self.page.get_by_role("dialog")
        scope = dialog if dialog.count() else self.page
        scope.get_by_role("button", name=name, exact=True).click()

    def fill(self, **fields):
        for name, value in fields.items():
            self.page.locator(f"[name={name}]:visible").last.fill(value)

    def column(self, table, number):
        return self.page.get_by_role("table", name=table).locator(f"tbody td:nth-child({number})")

    def picture(self, name):
        if folder := os.environ.get("CORELANE_SCREENSHOTS"):
            self.page.screenshot(path=Path(folder) / f"{name}.png")


def check_against_description(response):
    if found := re.search(r"/api/v1(/[^?]*)", response.url):
        path = re.sub(r"^/(topic|group)s/[^/]+", r"/\1s/{\1}", found[1])
        answers = DESCRIPTION["paths"][path][response.request.method.lower()]["responses"]
        answer = answers.get(str(response.status), DESCRIPTION["components"]["responses"]["Error"])
        schema = answer["content"]["application/json"]["schema"]
        jsonschema.validate(response.json(), schema | {"components": DESCRIPTION["components"]})


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)


@pytest.fixture
def console(browser, tmp_path):
    settings = {"http.listener": f"{HOST}:{free_port()}", "offsets.topic.num.partitions": "1"}
    with Corelane(tmp_path, settings) as broker, browser.new_page() as page:
        console, errors, finished = Console(broker, page), [], []
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", lambda error: errors.append(error))
        page.on("dialog", lambda alert: errors.append(alert.message))
        page.on("request", lambda it: it.url.startswith(console.url) or errors.append(it.url))
        page.on("requestfinished", lambda request: finished.append(request))
        yield console
        for request in list(finished):
            check_against_description(request.response())
        assert errors == []
        assert page.locator("main img, dialog img").count() == 0


def test_a_topic_a_record_and_a_view_are_made_by_keyboard(console):
    page, keys = console.page, console.page.keyboard
    console.open("topics")
    page.get_by_role("button", name="Create a topic").press("Enter")
    keys.type("no good\n")
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("only ASCII letters")
    console.fill(name="orders")
    keys.press("Tab")
    keys.type("3\n")
    expect(page.get_by_role("heading", name="orders")).to_be_visible()

    for value, tag in (("tea", "paid"), ("rum", "open")):
        page.get_by_role("button", name="Produce a record").press("Enter")
        console.fill(key="ann", value=value, headers=f"tag={tag}")
        page.get_by_role("button", name="Produce", exact=True).press("Enter")
        expect(console.column("Records", 5).first).to_have_text(value)

    page.get_by_role("button", name="Create a view").press("Enter")
    keys.type("paid")
    console.fill(condition="paid")
    keys.press("Enter")
    expect(page.get_by_text("A view of")).to_be_visible()
    expect(console.column("Records", 5)).to_have_text(["tea"])


def test_records_are_tailed_filtered_and_found(console):
    records = [{"key": f"k{n}", "value": f"v{n}", "headers": {"n": n}} for n in range(150)]
    console.run("produce", "t", "--json", records=records)
    console.open("topics/t")
    values = console.column("Records", 5)
    expect(values.first).to_have_text("v149")
    console.press("Live tail")
    expect(console.page.get_by_text("Live", exact=True)).to_be_visible()
    console.run("produce", "t", "--json", records=[{"value": "fresh"}])
    expect(values.first).to_have_text("fresh")
    console.press("Live tail")

    console.fill(filter="n BETWEEN 3 AND 4")
    console.press("Search")
    expect(values).to_have_text(["v4", "v3"])
    console.page.get_by_label("Show").select_option("from")
    console.fill(filter="")
    console.press("Search")
    expect(values.first).to_have_text("v0")
    console.press("Read on")
    expect(values.first).to_have_text("v100")
    console.page.get_by_label("Show").select_option("find")
    console.fill(key="k7", since="1h ago")
    console.press("Search")
    expect(values).to_have_text(["v7"])


def test_markup_stays_text_and_large_or_binary_records_are_cut(console):
    binary = base64.b64encode(b"\xff" * 900_000).decode()
    records = [
        {"key": MARKUP, "value": MARKUP + "\u202e", "headers": {MARKUP: MARKUP}},
        {"value": '{"id":12345678901234567890}'},
        {"value_base64": binary},
    ]
    console.run("produce", "t", "--json", records=records)
    console.open("topics/t")
    expect(console.column("Records", 5).last).to_have_text(MARKUP + "\\u{202e}")
    console.picture("records")
    for row, text in enumerate(("the first 64 KiB of 879 KiB", ": 12345678901234567890", MARKUP)):
        console.column("Records", 1).nth(row).get_by_role("button").click()
        expect(console.page.get_by_role("dialog")).to_contain_text(text)
        console.picture(f"record-{row}")
        console.page.keyboard.press("Escape")


def test_a_lagging_group_is_found_and_reset_after_a_preview(console):
    console.run("produce", "t", "--json", records=[{}] * 5)
    for group, place in (("current", "end"), (MARKUP + "/x", "start")):
        console.run("group", "reset", group, "--topic=t", "--to", place, "--yes")
    console.open("groups")
    expect(console.column("All groups", 4)).to_have_text(["5", "0"])
    console.picture("groups")
    console.column("All groups", 1).first.get_by_role("link").click()
    expect(console.column("Partitions", 5)).to_have_text(["5"])
    console.press("Reset offsets")
    console.fill(to="3")
    console.press("Preview")
    expect(console.column("What would change", 4)).to_have_text(["3"])
    assert ", lag 5" in console.run("group", "describe")
    console.picture("reset")
    console.press("Reset")
    expect(console.column("Partitions", 5)).to_have_text(["2"])


def test_the_overview_draws_each_shard_in_either_theme_and_says_when_the_broker_is_gone(console):
    page = console.page
    console.open("")
    expect(page.get_by_text("All is in sync")).to_be_visible()
    expect(
        page.get_by_role("img", name="The load of its cores").locator("polyline").first
    ).to_be_attached()
    light = page.evaluate("getComputedStyle(document.documentElement).backgroundColor")
    console.press("Switch to the dark theme")
    expect(page.locator("html")).not_to_have_css("background-color", light)
    console.broker.stop()
    expect(page.get_by_role("alert")).to_contain_text("does not answer")


def test_a_table_of_many_partitions_has_one_page_in_the_document(console):
    console.run("topic", "create", "wide", "--partitions=1000")
    console.open("topics/wide/partitions")
    numbers = console.column("Partitions", 1)
    expect(numbers).to_have_count(50)
    console.press("Next")
    expect(numbers.first).to_have_text("50")
    console.picture("partitions")
    console.page.get_by_label("Filter partitions").fill("999")
    expect(numbers).to_have_text(["999"])
