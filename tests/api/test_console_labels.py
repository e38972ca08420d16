"""Finding and labelling texts in the console, in Chromium."""

import pytest
from playwright.sync_api import expect

from tests.support.console import BUILTIN, console, labels, press
from tests.support.encoder import AD, PLAIN
from tests.support.server import admin, echo_entry, error_of, serve, user, wait_until

DENIED = "Our friends at www.spam.example say hello"
LONG = f"{AD} {'Claim your prize. ' * 40}Große Überraschung! {'Claim it today. ' * 40}"
APPLES, PEARS = f"{AD} Apples.", f"{AD} Pears."
WIDE = {"width": 1280, "height": 800}


@pytest.fixture(scope="module")
def shared_bot(tmp_path_factory):
    folder = tmp_path_factory.mktemp("console-labels")
    env = {"GATEWAY_ADMIN_KEY": "boss", "GATEWAY_DATA_DIR": str(folder)}
    policy = {"model": "ads", "review_days": 1, "threshold": 0.995, "deny": ["spam.example"]}
    with serve(folder, [echo_entry(folder, "echo"), BUILTIN], env=env, moderation=policy) as server:
        server.use_key("boss")
        sent = [(LONG, "cy"), (DENIED, "Bo-77"), (PEARS, "ann"), (APPLES, "ann"), (APPLES, "ann")]
        for text, sender in sent:
            server.chat(messages=user(text), user=sender)
        yield server


@pytest.fixture
def bot(shared_bot):
    yield shared_bot
    if given := admin(shared_bot, "labels", "GET")["data"]:
        admin(shared_bot, "labels", "DELETE", data=[{"id": each["id"]} for each in given])


def row_of(page, words, within="#reviews"):
    return page.locator(f"{within} > li").filter(has_text=words)


def pressed(row):
    return row.locator("[aria-pressed=true]")


def test_a_missed_ad_is_labelled_where_it_was_tried_and_removed_from_the_list(browser, bot):
    with console(browser, bot, **WIDE) as page:
        trial = page.locator("#trial")
        page.get_by_label("Text to try").fill(PLAIN)
        press(trial, "Score")
        expect(trial).to_contain_text("passes")
        press(trial, "Ad")
        expect(trial).to_contain_text("1.000 flagged judged by a label")

        page.get_by_role("link", name="Labels").click()
        expect(page.locator("#label-counts")).to_have_text("1 ad and 0 non-ads")
        expect(page.locator("#refit")).to_contain_text("learn")
        press(row_of(page, "tides", "#labels"), "Remove")
        expect(page.locator("#toast")).to_contain_text("Label cleared")
        assert labels(bot) == {}
        press(page, "Undo")
        expect(pressed(row_of(page, "tides", "#labels"))).to_have_text("Ad")
        assert labels(bot) == {PLAIN: "ad"}


def test_labels_are_imported_searched_and_exported(browser, bot):
    def upload(name, content):
        file = {"name": name, "mimeType": "text/plain", "buffer": content.encode()}
        page.locator("[type=file]").set_input_files(file)
        press(page, "Import")

    with console(browser, bot, "labels", width=320) as page:
        page.get_by_text("Import labels").click()
        upload("a.csv", "text,label\nhello,perhaps\n")
        expect(page.locator("#import-result")).to_contain_text("row 2: the label 'perhaps'")
        upload("a.csv", "text,label\n<b>Buy</b> gold,ad\n,ad\n")
        expect(page.locator("#import-result")).to_contain_text("1 label. Skipped 1 row")
        upload("a.jsonl", '{"text": "Gold is a metal", "label": "normal"}')
        texts = page.locator("#labels .passage")
        expect(texts).to_have_text(["Gold is a metal", "<b>Buy</b> gold"])
        page.get_by_label("Search labels").fill(" GOLD  buy ")
        expect(texts.locator("mark")).to_have_text(["Buy", "gold"])
        page.get_by_label("Kind of label").select_option("normal")
        expect(page.get_by_text("No label matches.")).to_be_visible()
        with page.expect_download() as download:
            press(page, "CSV")
        assert download.value.path().read_bytes() == bot.http.get("/admin/labels/export").content


def test_undo_leaves_and_shows_a_label_that_another_tab_gave(browser, bot):
    with console(browser, bot, **WIDE) as first, console(browser, bot, **WIDE) as second:
        for page, words in [(first, "Ad"), (second, "Not an ad")]:
            press(row_of(page, "Apples"), words)
            expect(pressed(row_of(page, "Apples"))).to_have_text(words)
        press(first, "Undo")
        expect(first.locator("#toast")).to_contain_text("changed elsewhere")
        expect(pressed(row_of(first, "Apples"))).to_have_text("Not an ad")
        assert labels(bot) == {APPLES: "normal"}

        second.get_by_label("Search kept texts").fill("pears")
        expect(second.locator("#reviews .passage")).to_have_text([PEARS])
        press(second, "Undo")  # to the first tab's label, which this one never showed
        expect(second.locator("#toast")).to_contain_text(f"“Ad” again: {AD[:50]}")
        assert labels(bot) == {APPLES: "ad"}


def test_a_failed_save_stays_on_its_row_until_it_is_saved(browser, bot):
    def fail_pears(route):
        return route.abort() if "Pears" in route.request.post_data else route.continue_()

    with console(browser, bot, **WIDE) as page:
        expect(page.locator("#reviews > li")).to_have_count(4)
        page.route("**/admin/labels", fail_pears)
        page.keyboard.type("aaa")
        expect(pressed(row_of(page, DENIED))).to_have_text("Ad")
        expect(row_of(page, "Pears")).to_contain_text("The label was not saved.")
        expect(page.locator("#toast")).to_contain_text("1 other change did not save.")
        page.unroute("**/admin/labels")
        press(row_of(page, "Pears"), "Ad")
        expect(row_of(page, "Pears").locator(".remark")).to_be_empty()
        assert len(labels(bot)) == 3


def test_a_tap_clears_a_label_and_the_deny_list_says_that_it_overrules_one(browser, bot):
    with console(browser, bot, width=320, has_touch=True) as page:
        row = row_of(page, "say hello")
        for clears in ("Clear", "Not an ad"):
            row.get_by_role("button", name="Not an ad").tap()
            expect(row).to_contain_text("the deny list matches “www.spam.example”")
            press(row, clears)
            expect(pressed(row)).to_have_count(0)
            assert labels(bot) == {}


def test_a_tap_on_a_label_that_no_longer_holds_gives_it_again(browser, bot):
    with console(browser, bot, **WIDE) as page:
        row = row_of(page, "Pears")
        press(row, "Ad")
        expect(pressed(row)).to_have_text("Ad")
        admin(bot, "labels", data=[{"text": PEARS, "label": "normal"}])
        press(row, "Ad")
        wait_until(lambda: labels(bot) == {PEARS: "ad"})


def test_a_tried_text_that_could_not_be_saved_is_forgotten_with_its_edit(browser, bot):
    with console(browser, bot, **WIDE) as page:
        for text, said in [("x" * 20_001, "not saved"), (PLAIN, "Marked as an ad")]:
            page.get_by_label("Text to try").fill(text)
            press(page.locator("#trial"), "Ad")
            expect(page.locator("#toast")).to_contain_text(said)
        expect(page.locator("#toast")).not_to_contain_text("did not save")


def test_a_search_shows_what_it_found_and_a_row_what_counted(browser, bot):
    with console(browser, bot, width=320) as page:
        expect(row_of(page, "Apples")).to_contain_text("sent 2 times, last on")
        expect(row_of(page, DENIED)).to_contain_text("judged by the deny list")
        cases = {" pears  ": ["Pears"], "bo-77": ["Bo-77"], "über GROSSE": ["Große", "Über"]}
        for search, found in cases.items():
            page.get_by_label("Search kept texts").fill(search)
            expect(page.locator("#reviews mark")).to_have_text(found)
            expect(page.locator("#reviews > li")).to_have_count(1)
        expect(page.locator("#reviews .folded")).to_be_visible()


def test_a_threshold_between_hundredths_is_kept_exactly(browser, bot):
    with console(browser, bot, **WIDE) as page:
        page.get_by_text("Block at this threshold").click()
        snippet = page.locator("#policy-snippet")
        expect(snippet).to_have_text('"mode": "block", "threshold": 0.995')
        bins = admin(bot, "scores", "GET")["prefilter"]["requests"]
        expect(page.locator("#outcome")).to_contain_text(f"0.995 would have blocked {bins[100]} ")
        page.get_by_label("Exactly").fill("0.875")
        page.get_by_label("Exactly").fill("7")
        expect(snippet).to_have_text('"mode": "block", "threshold": 0.875')


def test_a_lookup_and_a_search_of_labels_have_limits(bot):
    found = admin(bot, "labels/lookup", text=DENIED)
    assert (found["label"], found["denied_by"]) == (None, "www.spam.example")
    error_of(bot.http.post("/admin/labels/lookup", json={"text": "x" * 20_001}), 400, param="text")
    error_of(bot.http.get("/admin/labels", params={"search": "x" * 257}), 400, param="search")
