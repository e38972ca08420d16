"""Real Chromium, for the pages."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

# The shell opens a page in a third of the time, since it draws no window around it.
PROGRAMS = "chromium-headless-shell", "chromium", "google-chrome"

expect.set_options(timeout=30_000)


@contextmanager
def chromium():
    """Hold it for a module at most: while it is open, its thread can start no asyncio loop."""
    if not (path := next(filter(None, map(shutil.which, PROGRAMS)), None)):
        pytest.skip("needs chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu"])


@contextmanager
def open_page(browser, server, path="/", width=360, height=640, **options):
    """A page that must not throw, break its policy, call another host or scroll sideways."""
    page = browser.new_page(viewport={"width": width, "height": height}, **options)
    problems, own = [], (server.url, "data:", "blob:")
    page.on("pageerror", lambda error: problems.append(error))
    page.on("console", lambda m: "Content Security Policy" in m.text and problems.append(m.text))
    page.on("request", lambda r: r.url.startswith(own) or problems.append(r.url))
    try:
        page.goto(server.url + path)
        yield page
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        assert problems == []
    finally:
        page.close()
