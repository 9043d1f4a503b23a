import shutil
from functools import cache

import pytest

from tests.web.page.driving import playwright


@pytest.fixture(scope="package")
def browsers():
    """Starts each of the system's own browsers when it is first asked for."""
    with playwright.sync_playwright() as driver:

        @cache
        def started(name):
            program = {"chromium": "chromium", "firefox": "firefox-esr"}[name]
            path = shutil.which(program) or shutil.which(name) or pytest.skip(f"install your system's {program}")
            # This channel drives an unpatched Firefox, over WebDriver BiDi.
            return getattr(driver, name).launch(
                executable_path=path, channel="moz-firefox" if name == "firefox" else None
            )

        yield started


@pytest.fixture
def browser(browsers, request):
    return browsers(getattr(request, "param", "chromium"))


@pytest.fixture
def page(browser):
    """It is in UTC-8. Any script error, policy violation or request to another host fails the test."""
    options = {"viewport": {"width": 1400, "height": 900}, "timezone_id": "Etc/GMT+8", "ignore_https_errors": True}
    with browser.new_context(locale="en-US", **options) as context:
        page, faults = context.new_page(), []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: "Policy" in line.text and faults.append(line.text))
        page.on("request", lambda request: "//127.0.0.1:" in request.url or faults.append(request.url))
        yield page
        assert not faults
