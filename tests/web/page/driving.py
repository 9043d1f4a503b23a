"""What the browser tests do to the page again and again."""

from functools import cache

import pytest

from tests.servers.process import INSTALLED

playwright = pytest.importorskip("playwright.sync_api", reason="install the `browser` dependency group")
expect = playwright.expect
expect.set_options(timeout=30_000)

PHONE = {"width": 360, "height": 700}

in_both_browsers = pytest.mark.parametrize("browser", ["chromium", "firefox"], indirect=True)


def enter(page, api, place=""):
    page.goto(f"{api.url}/#token={api.token}&{place}")
    expect(page.locator(".results > *").first).to_be_visible()


def visit(page, view):
    page.get_by_role("link", name=view, exact=True).click()


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def rows(page):
    return page.locator(".row .content")


def toast(page):
    return page.locator("#toast")


def save_all(api, texts, **fields):
    """Returns their ids. Each is older than the one before, so they are listed in this order."""
    dated = [
        {"content": text, "created_at": f"2025-06-01T12:00:00.{999_999 - at}Z", **fields}
        for at, text in enumerate(texts)
    ]
    return [each["id"] for each in api.call("remember_many", memories=dated)["saved"]]


@cache
def _axe():
    script = INSTALLED / "axe" / "lib" / "node_modules" / "axe-core" / "axe.min.js"
    return script.read_text() if script.exists() else pytest.skip("axe-core is missing; run .ci/install-servers")


def assert_accessible(page):
    """No serious finding from axe-core, and nothing wider than the screen."""
    expect(page.locator("[aria-busy], [data-stale]")).to_have_count(0)
    if not page.evaluate("'axe' in window"):
        page.evaluate(f"() => {{ {_axe()} }}")
    page.evaluate("Promise.allSettled(document.getAnimations().map((each) => each.finished))")
    found = page.evaluate("axe.run({ resultTypes: ['violations'], preload: false })")["violations"]
    serious = [(each["id"], each["nodes"][0]) for each in found if each["impact"] in ("serious", "critical")]
    assert not serious, serious
    assert page.locator("html, #view, #detail").evaluate_all("all => all.every(e => e.scrollWidth <= innerWidth)")
