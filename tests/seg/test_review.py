"""The review page in a real browser, against a real server on loopback."""

import json
import os
import shutil
import subprocess
import sys
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from sigvox import seg


@pytest.fixture
def server(drafts, samus):
    command = [sys.executable, "-m", "sigvox", "seg", "review", drafts.folder, "--model", samus, "--reviewer", "a test"]
    with subprocess.Popen([*command, "--json"], stdout=subprocess.PIPE) as process:
        process.url = json.loads(process.stdout.readline())["url"]
        yield process
        process.kill()


@pytest.fixture
def page(server):
    if not (chromium := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on the PATH")
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=chromium).new_page()
        tab.goto(server.url)
        expect(tab.locator("#name")).to_have_text("a", timeout=30_000)
        yield tab


def settle(page):
    expect(page.locator("body")).to_have_attribute("aria-busy", "false", timeout=30_000)


def point(page, x, z):
    box = page.locator("#view").bounding_box()
    return box["x"] + x / 320 * box["width"], box["y"] + z / 240 * box["height"]


def test_a_review_by_keyboard_survives_a_kill(page, server, drafts, screenshot):
    page.keyboard.type("4arz")  # faster than the server answers
    settle(page)
    expect(page.locator("#name")).to_have_text("b é&lt;")
    expect(page.locator("#count")).to_have_text("2 of 3, 2 undecided")

    page.keyboard.press("x")
    settle(page)
    assert not drafts.mask("b é&lt;").any()
    page.mouse.click(*point(page, 160, 120))
    settle(page)
    assert seg.dice(drafts.mask("b é&lt;"), screenshot(1)[1]) > 0.8
    page.keyboard.press("b")
    settle(page)
    page.mouse.move(*point(page, 20, 200))
    page.mouse.down()
    page.mouse.move(*point(page, 60, 200))
    page.mouse.up()
    page.keyboard.press("a")
    expect(page.locator("#name")).to_have_text("c")
    server.kill()
    server.wait()

    first, second, third = seg.Labels(drafts.folder).current().values()
    assert (first.status, first.grade, first.reviewer) == ("accepted", 4, "a test")
    assert (second.status, second.tools, third.status) == ("accepted", ("brush", "prompt"), "open")
    mask = drafts.mask(second.name)
    assert mask[200, 20:60].all() and mask[120, 160] and not mask[185, 40]

    page.keyboard.press("r")
    expect(page.locator("#error")).to_contain_text("Not saved")
    expect(page.locator("#status")).to_have_text("open")


def test_other_sites_are_refused(server, drafts):
    address = urlsplit(server.url)
    assert address.hostname == "127.0.0.1"

    def status(headers, body='{"action": "accept", "name": "a"}', method="POST", path="/api"):
        connection = HTTPConnection(address.hostname, address.port, timeout=30)
        connection.request(method, path, body, {"Content-Type": "application/json"} | headers)
        return connection.getresponse().status

    for headers in ({"Origin": "http://site.invalid"}, {"Origin": "null"}, {"Host": f"site.invalid:{address.port}"}):
        assert status(headers) == status(headers, None, "GET", "/") == 403
    assert status({"Sec-Fetch-Site": "same-site"}) == 403 and status({"Content-Type": "text/plain"}) == 400
    assert [status({}, body) for body in ("[", "[]", '{"action": "show", "name": "../scans/a"}')] == [400, 400, 409]
    assert not drafts.accepted() and status({}) == 200 and drafts.accepted()
