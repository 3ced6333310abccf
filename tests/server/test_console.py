"""The console, in a browser."""

import csv
import json
import re

import pytest
from playwright.sync_api import expect

from ferrule.core.events import Reasoning
from tests.support.browser import CHROMIUM, chromium, say, sign_in

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
expect.set_options(timeout=60_000)

DIALECTS = ["Chat Completions", "Responses", "Messages"]
MARKUP = "<img src=x onerror=alert(1)><b>bold"


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def page(browser):
    faults = []
    with browser.new_context() as context:
        page = context.new_page()
        page.set_default_timeout(60_000)
        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Policy" in line.text and faults.append(line.text))
        page.on("request", lambda r: "//127.0.0.1:" in r.url or faults.append(r.url))
        yield page
    assert faults == []


def enter(page, served, **terms):
    customer = served.customer(**terms)
    sign_in(page, served.url, customer.key)
    return customer


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def test_a_wrong_key_is_told_so(page, real_server):
    sign_in(page, real_server.url, "wrong")
    expect(page.get_by_role("alert")).to_contain_text("key")


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_real_model_streams_a_valid_answer_and_it_shows_in_the_usage(page, real_server, dialect):
    customer = enter(page, real_server)
    page.get_by_label("Dialect").select_option(dialect)
    page.get_by_label("Example schema").select_option("Person")
    expect(page.get_by_role("status")).to_contain_text(re.compile("while decoding.*minimum"))
    say(page, "Extract the person: Ada is 36.")
    expect(page.locator(".facts")).to_contain_text("tokens/s")
    assert json.loads(page.locator(".answer").inner_text()) == {"name": "Ada", "age": 36}
    cost = f"{10**9 - customer.balance()['tokens']} tokens"
    expect(page.locator(".facts")).to_contain_text(f"cost {cost}")
    page.get_by_role("link", name="Usage").click()
    expect(page.get_by_role("row", name=cost)).to_contain_text("completed")


@pytest.mark.parametrize("dialect", DIALECTS)
def test_markup_stays_text_and_reasoning_is_folded(page, server, backend, dialect):
    backend.will([Reasoning("Let me see."), MARKUP])
    enter(page, server)
    page.get_by_label("Dialect").select_option(dialect)
    file = {"name": "note.txt", "mimeType": "text/plain", "buffer": b"From a file"}
    page.get_by_label("Images or files").set_input_files(file)
    say(page, "Hello")
    expect(page.locator(".answer")).to_have_text(MARKUP)
    expect(page.get_by_role("log").locator("img, b")).to_have_count(0)
    expect(page.get_by_text("Let me see.")).to_be_hidden()
    page.get_by_text("Reasoning").click()
    expect(page.get_by_text("Let me see.")).to_be_visible()
    page.get_by_text("Request as code").click()
    expect(page.get_by_text(f"curl {server.url}/v1/")).to_be_visible()
    assert "From a file" in backend.jobs[0].request.messages[0].text


def test_an_admin_makes_an_account_a_key_and_a_top_up(page, server):
    name = f"=1+1 {MARKUP}"
    admin = enter(page, server, admin=True)
    page.get_by_role("link", name="Admin").click()
    dialog, row = page.get_by_role("dialog"), page.get_by_role("row", name=name).first
    press(page, "New account")
    dialog.get_by_label("Name").fill(name)
    press(dialog, "Create")
    press(row, "Top up")
    dialog.get_by_label("Tokens").fill("9000")
    press(dialog, "Add")
    expect(row).to_contain_text("9,000")
    press(row, "New key")
    press(dialog, "Create")
    headers = {"authorization": f"Bearer {page.locator('.secret').inner_text()}"}
    press(dialog, "Done")
    body = {"messages": [{"role": "user", "content": "Hello"}]}
    assert admin.http.post("/v1/chat/completions", json=body, headers=headers).status_code == 200
    expect(page.locator("main").locator("img, b")).to_have_count(0)

    page.get_by_role("link", name="Usage").click()
    page.get_by_label("Whose").select_option("All accounts")
    expect(row).to_contain_text("completed")
    with page.expect_download() as download:
        press(page, "Export CSV")
    lines = download.value.path().read_text(encoding="utf-8-sig").splitlines()
    assert f"'{name}" in [line["account"] for line in csv.DictReader(lines)]


def test_an_ordinary_key_sees_only_its_own_account(page, server):
    enter(page, server).chat()
    press(page, "Sign out")
    expect(page.get_by_label("API key")).to_be_visible()
    own = enter(page, server)
    expect(page.get_by_role("link")).to_have_text(["Playground", "Usage"])
    page.goto(f"{server.url}/#admin")
    expect(page.get_by_label("Message", exact=True)).to_be_visible()
    page.get_by_role("link", name="Usage").click()
    expect(page.get_by_text("None yet.")).to_have_count(2)
    expect(page.get_by_label("Whose")).to_have_count(0)
    expect(page.locator("header")).to_contain_text(own.name)
