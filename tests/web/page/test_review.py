"""The Review view, and the preview of the briefing."""

from tests.harness import cli, contents
from tests.web.harness import process
from tests.web.page.driving import PHONE, assert_accessible, button, enter, expect, in_both_browsers, rows, toast

OLD, NEW = "The staging database listens on port 5433", "The staging database listens on port 6000 since the move"


@in_both_browsers
def test_each_finding_is_settled_with_one_key_and_can_be_undone(api, page):
    api.remember(OLD, created_at="2025-01-01", tags=["bug-fix"])
    api.remember(NEW, tags=["bugfix"])
    enter(page, api, "view=review")
    expect(page.locator(".finding")).to_contain_text("Are these one tag?2 left")
    page.keyboard.press("k")
    sides = page.locator(".sides .content")
    expect(sides).to_have_text([OLD, NEW])
    assert sides.first.bounding_box()["y"] == sides.last.bounding_box()["y"]
    assert_accessible(page)
    page.keyboard.press("n")
    expect(page.get_by_text("Nothing to review")).to_be_visible()
    assert contents(api.call("recall")) == [NEW]
    page.keyboard.press("u")
    expect(sides).to_have_text([OLD, NEW])
    page.set_viewport_size(PHONE)
    verdicts, message = (each.bounding_box() for each in (page.locator(".finding .actions"), toast(page)))
    assert message["y"] + message["height"] <= verdicts["y"]
    page.keyboard.press("b")
    expect(toast(page)).to_contain_text("Both are true")
    page.reload()
    expect(page.get_by_text("Nothing to review")).to_be_visible()
    assert contents(api.call("recall")) == [NEW, OLD]


def test_a_verdict_that_is_final_asks_first(page):
    cli("remember", f"The deploy key is ghp_{'a1B2c3' * 6}", "--no-redact")
    with process("ui", "--no-open") as (_, link, _):
        page.goto(f"{link}&view=review")
        expect(page.locator(".finding")).to_contain_text("holds a credential")
        assert "a1B2c3" not in page.content()
        page.keyboard.press("p")
        button(page.get_by_role("dialog"), "Purge").click()
        expect(page.get_by_text("Nothing to review")).to_be_visible()


def test_the_briefing_is_previewed_for_each_project(page):
    for text, scope in ("For the web", "project/web"), ("For the API", "project/api"), ("For all", "global"):
        cli("remember", text, "--scope", scope)
    with process("ui", "--no-open") as (_, link, _):
        page.goto(f"{link}&view=briefing")
        page.get_by_label("For an agent in").select_option("project/web")
        expect(rows(page)).to_have_text(["For all", "For the web"])
        page.get_by_text("The exact text").click()
        expect(page.locator(".exact pre")).to_contain_text("<stored-memories>")
