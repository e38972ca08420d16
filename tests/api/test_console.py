"""The console in Chromium, on the built-in ad filter and real llama.cpp."""

import signal

import pytest
from playwright.sync_api import expect

from tests.support.browser import open_page
from tests.support.console import BUILTIN, console, enter, labels
from tests.support.encoder import AD, PLAIN
from tests.support.server import echo_entry, serve, user, wait_until, write_config

FIRST, SECOND = f"{AD} Apples.", "Earn $500 a day from home! Join now at t.me/easy_cash, free bonus"
# The filter sees neither a tag nor a field in it, so its review holds all of it.
MARKUP = f"{AD} <img/alt='<'/src='x'/onerror='alert(1)'> <a/title='<'/href='/'>https://x.example"
ZALGO = "Z" + "\u0301" * 300
HOSTILE = [MARKUP, f"{AD} \u202egpj.exe", f"{AD} {ZALGO} {'W' * 900}", AD + "\n." * 90]


@pytest.fixture(scope="module")
def bot(tmp_path_factory, tiny_checkpoint):
    folder = tmp_path_factory.mktemp("console")
    models = [
        echo_entry(folder, "echo"),
        echo_entry(folder, "broken", fails_on=["metal", "cpu"]),
        {"id": "org/tiny", "source": tiny_checkpoint, "threads": 1},
        BUILTIN,
    ]
    env = {"GATEWAY_API_KEY": "bot", "GATEWAY_ADMIN_KEY": "boss", "GATEWAY_DATA_DIR": str(folder)}
    settings = {
        "moderation": {"model": "ads", "review_days": 1},
        "rate_limits": {"user": {"tokens_per_day": 4000}},
    }
    with serve(folder, models, env=env, **settings) as server:
        server.use_key("boss")
        for number, text in enumerate(HOSTILE):
            server.chat(messages=user(text), user=f"\u202e{number}{'W' * 200}")
        for text in (PLAIN, PLAIN, SECOND, FIRST):
            server.chat(messages=user(text), user="ann")
        yield server


def test_each_wrong_key_has_its_own_words_and_the_right_one_is_not_stored(browser, bot):
    with open_page(browser, bot, "/console") as page:
        reason = page.locator("#gate-reason")
        expect(reason).to_contain_text("shows what users wrote")
        for key, words in [("nonsense", "does not know this key"), ("bot", "This is an API key")]:
            enter(page, key)
            expect(reason).to_contain_text(words)
            expect(page.get_by_label("Admin key")).to_be_focused()
        enter(page, "boss")
        expect(page.locator("#reviews > li")).to_have_count(6)
        assert "boss" not in page.evaluate("JSON.stringify([sessionStorage, localStorage])")


def test_hostile_texts_stay_text_on_a_phone(browser, bot):
    with console(browser, bot, color_scheme="dark") as page:
        rows = page.locator("#reviews > li")
        expect(rows.last.locator(".passage")).to_have_text(MARKUP)
        expect(page.locator("#reviews :is(.said a, img)")).to_have_count(0)
        shown = page.locator("#reviews").text_content()
        assert "U+202Egpj.exe" in shown
        assert "\u202e" not in shown
        assert "\u0301" * 4 not in shown
        for row in rows.all():
            assert row.locator(".said").bounding_box()["height"] < 480
            assert row.evaluate("row => row.scrollWidth <= row.clientWidth")
        rows.nth(3).get_by_role("button", name="Show all").click()
        expect(rows.nth(3)).to_contain_text("W" * 900)


def test_keys_label_and_undo_restores_what_was_there(browser, bot):
    bot.http.post("/admin/labels", json={"data": [{"text": FIRST, "label": "normal"}]})
    with console(browser, bot, width=1280, height=800) as page:
        expect(page.locator("#reviews > li")).to_have_count(6)
        page.keyboard.type("anka")  # faster than the server answers
        wait_until(lambda: labels(bot) == {FIRST: "ad", SECOND: "ad"})
        page.keyboard.press("u")
        expect(page.locator("#toast")).to_contain_text("“Not an ad” again")
        assert labels(bot) == {FIRST: "ad", SECOND: "normal"}
        expect(page.locator("#wrongly-blocked")).to_have_text("Blocks 1 of 1 labelled non-ad.")

        page.get_by_label("Show the blocked non-ads").click()
        expect(page.locator(".passage")).to_have_text([SECOND])
        page.keyboard.type("uu")
        wait_until(lambda: labels(bot) == {FIRST: "normal"})
        expect(page.locator("#toast")).to_contain_text("“Not an ad” again")

        page.locator("#chips button").click()
        expect(page.locator(".passage")).to_have_text([FIRST])
        page.keyboard.press("c")
        wait_until(lambda: not labels(bot))
        page.get_by_label("Label", exact=True).first.select_option("")
        page.keyboard.type("/EASY_CASH")  # its letters label nothing
        expect(page.locator(".passage")).to_have_text([SECOND])
        assert not labels(bot)


def test_the_histogram_counts_texts_that_were_not_kept_and_none_that_was_tried(browser, bot):
    before = bot.http.get("/admin/scores").json()["prefilter"]["requests"]
    with console(browser, bot, width=1280, height=800) as page:
        outcome = page.locator("#outcome")
        expect(outcome).to_contain_text(f"0.90 would have blocked 6 of {sum(before)} requests")
        assert sum(before[:50]) >= 2
        page.get_by_label("Threshold to try").press("End")
        expect(outcome).to_contain_text("1.00 would have blocked 0 of")
        page.get_by_label("Text to try").fill(f"{AD} Only a try.")
        page.get_by_role("button", name="Score", exact=True).click()
        expect(page.locator("#trial-result")).to_contain_text("flagged")
    assert bot.http.get("/admin/scores").json()["prefilter"]["requests"] == before
    assert bot.http.get("/admin/reviews?search=only a try").json()["data"] == []


def test_models_load_fail_and_unload_and_traffic_shows_their_use(browser, bot):
    hold = bot.log.with_name("broken.hold")
    hold.touch()
    with console(browser, bot, "models", width=640, height=360) as page:
        _, broken, tiny, _ = (page.locator("#model-list > li").nth(index) for index in range(4))
        page.get_by_label("Load org/tiny", exact=True).click()
        page.get_by_label("Load broken", exact=True).click()
        expect(broken).to_contain_text("warming, 25%")
        page.get_by_label("Cancel broken").click()
        expect(broken.locator(".state")).to_have_text("unloaded")
        expect(broken.locator(".error")).to_be_empty()
        hold.unlink()
        page.get_by_label("Load broken", exact=True).click()
        expect(broken).to_contain_text("cpu is out of memory")
        expect(tiny.locator(".state")).to_have_text("loaded")
        expect(tiny.locator("dd").nth(1)).to_contain_text("MB")
        for _ in range(2):
            bot.chat(model="org/tiny", messages=user(PLAIN), max_tokens=2, user="ann")
        page.get_by_label("Unload org/tiny").click()
        expect(tiny.locator(".state")).to_have_text("unloaded")

        page.get_by_role("link", name="Traffic").click()
        headlines = page.locator(".headline strong")
        expect(headlines.first).to_have_text("10")
        expect(page.get_by_label("Time to first token", exact=True)).to_contain_text("at the 95th")
        assert float(headlines.last.text_content().removesuffix("%")) > 0
        users = bot.http.get("/admin/usage").json()["users"]
        used = next(each["tokens"] for each in users if each["user"] == "ann")
        expect(page.get_by_role("row").filter(has_text="ann")).to_contain_text(f"{used // 40}%")
    assert bot.metric("gateway_requests_total", route="/admin/traffic") == 0


def test_a_late_answer_does_not_replace_a_newer_one(browser, bot):
    overtake = """async () => {
        const main = document.querySelector("script[type=module]").src;
        const { look } = await import(new URL("server.js", main));
        const [own, answer] = [fetch, []];
        fetch = (path, options) =>
            path === "count" ? new Promise((resolve) => answer.push(resolve)) : own(path, options);
        const [earlier, later] = [look("count"), look("count")];
        answer[1](Response.json("new"));
        await later;
        answer[0](Response.json("old"));
        return Promise.all([earlier, later]);
    }"""
    with console(browser, bot) as page:
        assert page.evaluate(overtake) == ["new", "new"]


def test_a_hidden_tab_asks_nothing(browser, bot):
    hide = """hidden => {
        Object.defineProperty(document, "hidden", {value: hidden, configurable: true});
        document.dispatchEvent(new Event("visibilitychange"));
    }"""
    with open_page(browser, bot, "/console#traffic") as page:
        page.clock.install()
        enter(page, "boss")
        expect(page.locator("#users-today")).to_contain_text("ann")
        page.evaluate(hide, True)
        page.evaluate("calls = 0; own = fetch; fetch = (...all) => (calls++, own(...all)); null")
        page.clock.run_for(60_000)
        assert page.evaluate("calls") == 0
        page.evaluate(hide, False)
        assert page.evaluate("calls") == 2


def test_it_says_how_to_turn_review_on_and_when_the_server_is_gone(browser, tmp_path):
    env = {"GATEWAY_ADMIN_KEY": "boss", "GATEWAY_DATA_DIR": str(tmp_path)}
    with (
        serve(tmp_path, [BUILTIN], env=env) as server,
        open_page(browser, server, "/console") as page,
    ):
        page.clock.install()
        enter(page, "nonsense")
        expect(page.locator("#gate-reason")).to_contain_text("does not know this key")
        enter(page, "boss")
        expect(page.get_by_text("This server has no pre-filter")).to_be_visible()

        write_config(tmp_path, [BUILTIN], moderation={"model": "ads"})
        server.process.send_signal(signal.SIGHUP)
        server.use_key("boss")
        wait_until(lambda: server.http.get("/admin/scores").json()["prefilter"])
        page.clock.run_for(5000)
        expect(page.get_by_text("Review is off")).to_be_visible()

        server.process.terminate()
        server.process.wait(60)
        page.clock.run_for(5000)
        expect(page.locator("#trouble")).to_contain_text("does not answer")


def test_it_is_closed_where_there_are_keys_but_no_admin_key(browser, tmp_path):
    with (
        serve(tmp_path, [BUILTIN], env={"GATEWAY_API_KEY": "bot"}) as server,
        open_page(browser, server, "/console") as page,
    ):
        enter(page, "bot")
        expect(page.locator("#gate-reason")).to_contain_text("no admin key")


def test_older_texts_follow_by_keyboard_on_a_server_without_keys(browser, tmp_path):
    env, policy = {"GATEWAY_DATA_DIR": str(tmp_path)}, {"model": "ads", "review_days": 1}
    texts = [f"{AD} {number}" for number in range(55)]
    with serve(tmp_path, [BUILTIN], env=env, moderation=policy) as server:
        server.sdk.moderations.create(input=texts)
        with open_page(browser, server, "/console") as page:
            expect(page.locator(".passage")).to_have_count(50)
            page.keyboard.type("j" * 49)
            expect(page.locator(".passage")).to_have_text(texts[::-1])
            expect(page.locator("#queue .more")).to_be_hidden()
            page.get_by_role("link", name="Keys").click()
            expect(page.get_by_text("first key would close the console")).to_be_visible()
            expect(page.get_by_role("button", name="Make a key")).to_be_disabled()
