"""The console, opened with the admin key."""

from contextlib import contextmanager

from playwright.sync_api import expect

from tests.support.browser import open_page

BUILTIN = {"id": "ads", "engine": "classifier", "source": "builtin:ads"}


def enter(page, key):
    page.get_by_label("Admin key", exact=True).fill(key)
    page.keyboard.press("Enter")


@contextmanager
def console(browser, server, view="review", **options):
    with open_page(browser, server, f"/console#{view}", **options) as page:
        enter(page, "boss")
        expect(page.locator(f"#{view}-view")).to_be_visible()
        yield page


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def labels(server):
    return {each["text"]: each["label"] for each in server.http.get("/admin/labels").json()["data"]}
