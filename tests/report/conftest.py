import shutil

import pytest
from playwright.sync_api import sync_playwright

from support import require


@pytest.fixture(scope="module")
def browser():
    require(chromium := shutil.which("chromium"), "Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def opened(browser):
    """Opens a report on a laptop's screen. Any report must load nothing, say nothing, and fit."""
    page = browser.new_page(viewport={"width": 1280, "height": 800})

    def open_file(file):
        events = []
        page.on("request", lambda request: events.append(request.url))
        for kind in ("console", "pageerror", "dialog"):
            page.on(kind, lambda event: events.append(str(event)))
        page.goto(file.as_uri())
        assert [event for event in events if not event.startswith("data:")] == [file.as_uri()]
        assert not page.locator("script, img, iframe").count()
        assert page.evaluate("document.documentElement.scrollWidth") <= 1280
        return page

    yield open_file
    page.close()
