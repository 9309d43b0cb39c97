import shutil

import pytest
from playwright.sync_api import sync_playwright
from support import require_dependency


@pytest.fixture(scope="module")
def browser():
    require_dependency(shutil.which("chromium"), "Chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def page(browser):
    """A browser page that fails the test if it logs an error or makes a network request."""
    page, errors = browser.new_page(), []
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.on("pageerror", errors.append)
    page.on("request", lambda request: request.url.startswith(("file:", "data:")) or errors.append(request.url))
    yield page
    page.close()
    assert errors == []


@pytest.fixture
def skip_figure_rendering(monkeypatch):
    """Rendering takes most of a report's time, so tests that read no figure skip it."""
    monkeypatch.setattr("sweep.report.page.render_figure", lambda figure: (b"svg", b"png"))
