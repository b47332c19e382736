import shutil

import pytest
from playwright.sync_api import sync_playwright

from planner_agent import save_html

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)


@pytest.fixture(scope="module")
def browser(runs):
    """A module's `runs` are made first, since Playwright starts an event loop of its own on this thread."""
    if CHROMIUM is None:
        pytest.skip("needs Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a run's page, and fails the test on any console message or request."""
    page, noise, path = browser.new_page(offline=True), [], tmp_path / "run.html"
    for kind in ("console", "pageerror", "dialog"):
        page.on(kind, lambda message: noise.append(message))
    page.on("request", lambda request: request.url == path.as_uri() or noise.append(request.url))

    def open(run, width=1280, height=720, **options):
        page.set_viewport_size({"width": width, "height": height})
        page.goto(save_html(run, path, **options).as_uri())
        return page

    yield open
    page.close()
    assert not noise
