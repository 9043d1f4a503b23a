"""The list, its counts and the timeline are true and current, and the reader's place is kept."""

from tests.web.page.driving import PHONE, button, enter, expect, in_both_browsers, rows, save_all, visit


def scrolled(page):
    return page.locator("#view").evaluate("view => view.scrollTop")


def test_every_word_that_the_last_one_begins_is_found(api, page):
    posts = ["post", "postgres", "postfix", "postman", "postmortem", "postpone", "poster"]
    words = {"kube": ["kubernetes", "kubectl", "kubelet"], "post": posts, "terra ": ["terraform", "terragrunt"]}
    save_all(api, [f"About {word}" for group in words.values() for word in group])
    enter(page, api)
    for since in "", "2025-01-01":
        page.locator("[name=since]").fill(since)
        for typed, found in words.items():
            page.fill("#search", typed)
            expect(page.locator(".row mark")).to_have_count(len(found))
            assert sorted(page.locator(".row mark").all_inner_texts()) == sorted(found)
            expect(page.locator(".total")).to_have_text(f"{len(found)} memories")


def test_activity_says_what_happened_when_and_by_whom(shared, page):
    api, other = shared.api("writer", write=["told"]), shared.api("tagger", write=["told"])
    note = api.remember("5433", scope="told")
    for text in "6000", "7777":
        api.call("update", id=note, content=text)
    api.call("forget", ids=[note])
    api.call("restore", ids=[note])
    other.call("update", id=note, tags=["db"])
    api.remember("backdated", created_at="2020-01-01")
    enter(page, api, f"view=activity&id={note}")
    expect(page.locator(".day")).to_have_text(["Today"])
    expect(rows(page)).to_have_text(["backdated", "7777", "7777", "7777", "7777", "6000", "5433"])
    said = ["Savedby writer", "Editedtagsby tagger", "Restoredby writer", "Forgottenby writer", "Editedtextby writer"]
    expect(page.locator(".row .meta")).to_contain_text(said)
    expect(page.locator(".step")).to_contain_text(["Edited by tagger", "Restored by writer", "Forgotten by writer"])


@in_both_browsers
def test_what_an_agent_writes_appears_without_moving_what_is_read(shared, page, request):
    api = shared.api(write=[scope := f"live/{request.node.name}"])
    save_all(api, [f"note {at}" for at in range(40)])
    for view in "memories", "activity":
        enter(page, api, f"view={view}")
        expect(page.locator(".timeline" if view == "activity" else ".cards")).to_be_visible()
        last = page.get_by_text(rows(page).last.inner_text(), exact=True)
        last.scroll_into_view_if_needed()
        before = last.bounding_box()["y"]
        api.call("remember_many", memories=[{"content": f"new in {view} {at}", "scope": scope} for at in range(3)])
        expect(rows(page).first).to_contain_text(f"new in {view}")
        assert abs(last.bounding_box()["y"] - before) < 2
        expect(page.locator("#facets")).to_contain_text(scope)
        button(page, "New above").click()
        expect(rows(page).first).to_be_in_viewport()
    visit(page, "Memories")
    expect(page.locator(".total")).to_have_text("46 memories")


@in_both_browsers
def test_the_place_is_kept_and_new_results_start_at_the_top(api, page):
    save_all(api, [f"note {at} {'even' if at % 2 == 0 else 'odd'}" for at in range(100)])
    enter(page, api)
    for count in 60, 90:
        button(page, "Show more").click()
        expect(rows(page)).to_have_count(count)
    deep = page.get_by_text("note 70 even")
    deep.scroll_into_view_if_needed()
    page.wait_for_function("() => JSON.parse(sessionStorage[history.state]).scroll === Math.round(view.scrollTop)")
    page.reload()
    expect(rows(page)).to_have_count(90)
    expect(deep).to_be_in_viewport()
    page.keyboard.type("/odd")
    expect(page.locator(".row mark")).to_have_count(30)
    assert scrolled(page) == 0
    page.go_back()
    expect(page.locator("#search")).to_have_value("")
    expect(rows(page)).to_have_count(90)
    expect(deep).to_be_in_viewport()


def test_counts_are_of_what_is_shown(shared, page):
    api = shared.api(write=["counted"])
    save_all(api, ["red one", "red two", "blue three"], tags=["x"])
    save_all(api, ["red four", "blue five"], tags=["y"], scope="counted")
    enter(page, api, "q=red")
    facets = page.locator("#facets a")
    expect(facets).to_have_text(["Private2", "counted1", "x2", "y1"])
    facets.nth(1).click()
    expect(facets).to_have_text(["Private2", "counted1", "y1"])
    expect(page.locator(".total")).to_have_text("1 memory")


def test_dates_are_the_browsers_own_days(api, page):
    api.remember("in the evening", created_at="2025-03-02T03:00Z")
    api.remember("the next morning", created_at="2025-03-02T17:00Z")
    enter(page, api)
    refused = []
    page.on("response", lambda response: response.ok or refused.append(response.url))
    expect(page.locator(".row time")).to_have_text(["2 Mar 2025", "1 Mar 2025"])
    for name in "since", "until":
        page.locator(f"[name={name}]").press_sequentially("03012025", delay=110)
    expect(rows(page)).to_have_text(["in the evening"])
    expect(page.locator(".total")).to_have_text("1 memory")
    assert not refused


def test_a_long_memory_shows_its_match_and_keeps_its_actions_in_reach(api, page):
    note = api.remember("a line\n" * 500 + "the zeppelin is here\n" + "a line\n" * 400)
    page.set_viewport_size(PHONE)
    enter(page, api, "q=zeppelin")
    expect(page.locator(".row mark")).to_be_in_viewport(ratio=1)
    rows(page).click()
    expect(button(page, "Forget")).to_be_in_viewport()
    page.locator("#detail dl").scroll_into_view_if_needed()
    expect(button(page, "Forget")).to_be_in_viewport()
    api.call("forget", ids=[note])
    enter(page, api, "view=forgotten")
    rows(page).click()
    expect(page.locator(".whole")).to_contain_text("the zeppelin is here")


def test_back_after_signing_out_shows_none_of_the_last_users_words(api, page):
    api.remember("salary review", tags=["confidential"])
    enter(page, api)
    page.fill("#search", "salary")
    page.get_by_role("link", name="confidential 1").click()
    rows(page).click()
    button(page, "Sign out").click()
    for _ in range(3):
        expect(page.get_by_label("Token")).to_be_visible()
        page.go_back()
        seen = page.url + page.content() + page.evaluate("JSON.stringify([history.state, sessionStorage])")
        assert "salary" not in seen
        assert "confidential" not in seen
