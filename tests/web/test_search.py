import pytest
from hypothesis import given
from hypothesis import strategies as st

from hanzo_recall.model.terms import terms_of
from hanzo_recall.recall.highlighting import marked


@pytest.mark.parametrize(
    ("content", "query", "matches"),
    [
        ("Deploys stopped; the deploying job hangs", "the deploy", ["Deploys", "deploying"]),
        ("明天下午在图书馆开会", "图书馆", ["图书馆"]),
        ("call getUserById first", "user", ["User"]),
        ("🐝 at the Café", "cafe 🐝", ["🐝", "Café"]),
        ("Новые книги", "книга", ["книги"]),
        ("filler " * 500 + "spare key", "key", ["key"]),
    ],
    ids=range(6),
)
async def test_matches_are_marked_as_the_index_reads_them(service, content, query, matches):
    await service.remember(content)
    [found] = (await service.search(query))["memories"]
    assert found["parts"][1::2] == matches
    assert found["explain"]


@given(st.text(max_size=300), st.text(max_size=10))
def test_marking_changes_no_text(content, extra):
    assert "".join(marked(content, set(terms_of(content[::2] + extra).split()))) == content


async def test_a_half_typed_word_is_completed(service):
    await service.remember("Migrations run before the cargo build")
    assert (await service.search("migra"))["memories"][0]["parts"][1] == "Migrations"


async def test_the_timeline_has_each_event_once_in_order_however_it_is_paged(service, clock):
    ids = [(await service.remember(f"note {at}", created_at=f"2020-01-0{at + 1}"))["id"] for at in range(4)]
    await service.update(ids[0], content="note zero")
    clock(3 * 86_400)
    await service.update(ids[0], pinned=True)
    await service.remember("note one", supersedes=[ids[1]])
    await service.forget(ids[2:])
    events = (await service.activity())["events"]
    kinds = [event["kind"] for event in events]
    assert kinds[:2] + sorted(kinds[2:4]) == ["forgotten", "forgotten", "saved", "superseded"]
    assert [event["fields"] for event in events[4:6]] == [["pinned"], ["content"]]
    assert [event["id"] for event in events[6:]] == ids[::-1]
    for limit in 1, 3:
        pages = [await service.activity(limit=limit)]
        while "cursor" in pages[-1]:
            pages.append(await service.activity(limit=limit, cursor=pages[-1]["cursor"]))
        assert [event for page in pages for event in page["events"]] == events
