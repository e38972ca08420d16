"""The console's users, keys and usage, and a download that it cancels, in Chromium."""

import threading
from datetime import UTC, datetime

import pytest
from playwright.sync_api import expect

from tests.support.console import BUILTIN, console, labels, press
from tests.support.encoder import AD
from tests.support.hub import REPOSITORY, fake_hub
from tests.support.server import HELLO, admin, bearer, echo_entry, serve, user, wait_until

HEAVY, NEIGHBOUR = (f"discord:guild:1098765432109876543:user:20112233445566778{n}" for n in (8, 9))
ODD = "<b>a&b=c?d#e/%2</b>"


@pytest.fixture(scope="module")
def hub():
    with fake_hub({"m-Q8_0.gguf": bytes(24 * 2**20)}) as running:
        yield running


@pytest.fixture(scope="module")
def bot(tmp_path_factory, hub):
    folder = tmp_path_factory.mktemp("console-access")
    large = {"id": "large", "source": f"hf:{REPOSITORY}/m-Q8_0.gguf"}
    models = [echo_entry(folder, "echo"), BUILTIN, large]
    env = {"GATEWAY_API_KEY": "bot", "GATEWAY_ADMIN_KEY": "boss", "GATEWAY_DATA_DIR": str(folder)}
    env |= {"HF_ENDPOINT": hub.url, "HF_HUB_CACHE": str(folder / "hub"), "HF_HUB_OFFLINE": "0"}
    policy = {"model": "ads", "mode": "block", "review_days": 1}
    with serve(folder, models, env=env, moderation=policy) as server:
        server.use_key("boss")
        for sender in (HEAVY, HEAVY, NEIGHBOUR, ODD):
            assert status(server, "bot", user=sender) == 200
        assert status(server, "bot", user=HEAVY, messages=user(AD)) == 400
        yield server


def status(server, key, **body):
    body = {"model": "echo", "messages": HELLO} | body
    return server.http.post("/v1/chat/completions", json=body, headers=bearer(key)).status_code


def confirm(page, action):
    """Submit the dialog that has this button, and wait until it has closed."""
    button = page.locator("dialog").get_by_role("button", name=action, exact=True)
    button.click()
    expect(button).to_have_count(0)


def take_secret(page):
    secret = page.locator(".secret").text_content()
    confirm(page, "Done")
    return secret


def test_usage_by_day_names_users_in_full(browser, bot):
    today = datetime.now(UTC).date().isoformat()
    with console(browser, bot, "usage", width=320) as page:
        expect(page.locator("#usage-days tbody th")).to_have_text([today])
        expect(page.locator("#usage-plot .slot")).to_have_count(7)
        expect(page.locator("#usage-keys")).to_contain_text("unnamed key")
        for sender in (HEAVY, NEIGHBOUR, ODD):
            box = page.get_by_role("link", name=sender).bounding_box()
            assert box["x"] + box["width"] <= 320
        press(page, today)
        expect(page.locator("#usage-plot .slot")).to_have_count(1)
        with page.expect_download() as download:
            press(page, "Download CSV")
        assert HEAVY in download.value.path().read_text()
        page.get_by_role("link", name=ODD).click()
        expect(page.locator("#person-name")).to_have_text(ODD)
        expect(page.locator("#person-usage td").first).to_have_text("1")


def test_a_name_leads_to_a_user_who_is_banned_trusted_and_erased(browser, bot):
    with console(browser, bot, width=320) as page:
        page.get_by_role("link", name=HEAVY).click()
        expect(page.locator("#person-texts .passage")).to_have_text([AD])
        expect(page.locator("#person-usage td").nth(2)).to_have_text("1")  # refused
        press(page, "Ban")
        page.get_by_label("For").select_option("A day")
        confirm(page, "Ban")
        expect(page.locator("#person-standings")).to_contain_text("Banned until")
        assert [status(bot, "bot", user=each) for each in (HEAVY, NEIGHBOUR)] == [403, 200]
        page.get_by_role("link", name="Users").click()
        page.locator("#standings").get_by_role("link", name=HEAVY).click()
        press(page, "Lift")
        expect(page.locator("#person-standings")).to_contain_text("Neither")
        press(page, "Trust")
        confirm(page, "Trust")
        assert status(bot, "bot", user=HEAVY, messages=user(AD)) == 200

        press(page.locator("#person-texts"), "Ad")
        press(page, "Erase")
        confirm(page, "Erase")
        expect(page.locator("#person-erased")).to_contain_text("1 kept text, 1 label")
        page.keyboard.press("u")
        page.get_by_role("link", name="Review").click()
        expect(page.get_by_text("Nothing is kept yet")).to_be_visible()
        assert AD[:20] not in page.content()
        assert labels(bot) == {}


def test_a_key_is_made_limited_rotated_and_revoked(browser, bot):
    with console(browser, bot, "keys", width=320) as page:
        press(page, "Make a key")
        page.get_by_label("Name", exact=True).fill("two words")
        press(page, "Make")
        expect(page.locator("dialog .error")).to_contain_text("up to 64 letters")
        page.get_by_label("Name", exact=True).fill("my-bot")
        page.get_by_label("Each user's requests a minute").fill("none")
        page.get_by_label("echo", exact=True).check()
        press(page, "Make")
        first = take_secret(page)
        assert first not in page.content()
        assert status(bot, first) == 200

        press(page, "Limit my-bot")
        expect(page.get_by_label("Each user's requests a minute")).to_have_value("none")
        elsewhere = {"user": {"requests_per_minute": None, "tokens_per_day": 900}}
        admin(bot, "keys/my-bot", "PATCH", permissions=["metrics"], rate_limits=elsewhere)
        page.get_by_label("Tokens a day", exact=True).fill("1")
        confirm(page, "Save")
        expect(page.locator("#key-list")).to_contain_text("Tokens a day: 1 ")
        key = admin(bot, "keys/my-bot", "GET")
        assert (key["models"], key["permissions"]) == (["echo"], ["metrics"])
        assert key["rate_limits"] == elsewhere | {"key": {"tokens_per_day": 1}}

        press(page, "Rotate my-bot")
        press(page, "Rotate")
        second = take_secret(page)
        assert (status(bot, first), status(bot, second)) == (401, 429)
        page.get_by_role("link", name="Traffic").click()
        expect(page.locator("#keys-today tr", has_text="my-bot")).to_contain_text("spent")
        page.go_back()
        press(page, "Revoke my-bot")
        page.keyboard.press("Escape")
        expect(page.locator("dialog")).to_have_count(0)
        press(page, "Revoke my-bot")
        confirm(page, "Revoke")
        assert status(bot, second) == 401

        page.get_by_label("Name unnamed key").click()
        page.get_by_label("Name", exact=True).fill("old-bot")
        page.get_by_label("Its secret").fill("bot")
        confirm(page, "Save")
        expect(page.locator("#key-list h2")).to_contain_text(["old-bot", "admin key"])


def test_a_long_download_shows_its_progress_and_is_cancelled(browser, bot, hub):
    released = threading.Event()
    hub.halfway = lambda: released.wait(60)
    try:
        with console(browser, bot, "models", width=320) as page:
            row = page.locator("#model-list > li").last
            press(page, "Load large")
            expect(row).to_contain_text(" MB of 26 MB)")
            assert 0 < row.locator("progress").evaluate("bar => bar.value") <= 0.5
            press(page, "Cancel large")
            expect(row.locator(".state")).to_have_text("unloaded")
            expect(row.locator(".error")).to_be_empty()
            expect(row.locator("progress")).to_be_hidden()
            wait_until(lambda: not bot.sessions("large"))
    finally:
        released.set()
