"""The playground in real Chromium."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.browser import chromium, open_page
from tests.support.images import data_url, image_file
from tests.support.server import echo_entry, serve, wait_until

PASTE = """async (url) => {
  const bytes = Uint8Array.from(atob(url.split(",")[1]), (each) => each.charCodeAt(0));
  const clipboardData = new DataTransfer();
  clipboardData.items.add(new File([bytes], "a.png", { type: "image/png" }));
  document.activeElement.dispatchEvent(new ClipboardEvent("paste", { clipboardData }));
}"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("playground")


@pytest.fixture(scope="module")
def site(folder, tiny_hybrid):
    models = [
        echo_entry(folder, "echo", step_seconds=0.005),
        echo_entry(folder, "slow"),
        {"id": "qwen", "threads": 1, **tiny_hybrid},
        {"id": "ads", "engine": "classifier", "source": "builtin:ads"},
    ]
    with serve(
        folder, models, env={"GATEWAY_API_KEY": "key"}, moderation={"model": "ads"}
    ) as server:
        server.use_key("key")
        yield server


@pytest.fixture
def page(browser, site):
    with open_page(browser, site, height=700) as page:
        expect(page.get_by_role("status").first).to_contain_text("Enter an API key")
        page.get_by_label("API key").fill("key")
        page.keyboard.press("Tab")
        expect(page.get_by_label("Model", exact=True).get_by_role("option")).to_have_count(3)
        yield page


def say(page, text):
    page.get_by_label("Message").fill(text)
    page.keyboard.press("Enter")
    return page.locator("article.assistant").last


def test_an_answer_stays_text_and_shows_what_computed_it(page):
    markup = '<img src=x onerror="document.title=1"><b>bold</b>' + "w" * 60
    answer = say(page, markup)
    expect(answer.locator("> .text")).to_have_text(markup)
    expect(answer.locator(".facts")).to_have_text(
        re.compile(r"computed on metal.*ad score 0\.\d\d.*tokens/s.*0 of \d+ cached")
    )
    assert page.locator("#chat img, #chat b").count() == 0


def test_stop_frees_the_model(page, site):
    answer = say(page, "a" * 9000)
    expect(answer.locator("> .text")).to_contain_text("aaa")
    page.get_by_role("button", name="Stop").click()
    expect(answer).to_contain_text("stopped")
    wait_until(lambda: site.occupancy("echo") == [(0, 0)])


def test_a_load_shows_its_progress(page, folder):
    (folder / "slow.hold").touch()
    page.get_by_label("Model", exact=True).select_option("slow")
    answer = say(page, "Hello")
    expect(page.get_by_label("Load progress")).to_have_attribute("value", "0.25")
    (folder / "slow.hold").unlink()
    expect(answer).to_contain_text("Hello")
    expect(page.get_by_label("Load progress")).to_be_hidden()


def test_a_pasted_image_is_sent_and_a_refused_message_is_kept(page):
    page.get_by_label("Message").focus()
    page.evaluate(PASTE, data_url(image_file()))
    expect(page.get_by_label("Remove image")).to_be_visible()
    expect(say(page, "What?").get_by_role("alert")).to_contain_text("takes no images")
    expect(page.get_by_label("Message")).to_have_value("What?")

    page.get_by_label("Model", exact=True).select_option("qwen")
    page.get_by_label("max_tokens").fill("8")
    answer = say(page, "What?")
    expect(answer).to_contain_text("cut off")
    expect(answer.get_by_text("Reasoning")).to_be_visible()
    expect(answer.locator("details .text")).to_be_hidden()


def test_the_keyboard_walks_the_tokens_and_the_slider_drops_alternatives(page):
    page.get_by_label("Model", exact=True).select_option("qwen")
    page.get_by_label("max_tokens").fill("12")
    page.get_by_label("Let the model think").uncheck()
    answer = say(page, "Hello")
    expect(answer).to_contain_text("cached")
    answer.locator("> .text").press("ArrowRight")
    for key, kept in [("Home", 20), ("End", 1)]:
        page.locator("#threshold").press(key)
        expect(page.get_by_label("Alternatives")).to_contain_text(f"keeps {kept} of")


def test_dark_mode(page):
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(21, 23, 28)")
