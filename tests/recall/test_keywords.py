import pytest

from hanzo_recall.mcp_server import replies
from hanzo_recall.model import limits

NOTES = {
    "Call getUserById before rendering": ["getUserById", "get_user_by_id", "user id", "GETUSERBYID"],
    "The entry point is src/app.py": ["src/app.py", "app.py", "src"],
    "Ticket ZX-4417 is about a leak": ["ZX-4417", "4417", "zx 4417"],
    "Ticket ZX-4418 is about a crash": ["zx-4418"],
    "The codec is written in c++ now": ["c++", "what's c++?"],
    "The driver is plain C": ["C driver"],
    "Use a blue-green rollout": ["blue-green AND rollout", '"blue', "green*", "NEAR(blue, green)"],
    "Zoë met René at the Café": ["zoe", "RENE cafe", "who did Zoe meet?"],
    "明天下午在图书馆开会": ["图书馆", "开会", "在哪里开会？"],
    "来週は東京で会議があります": ["東京", "会議"],
    "내일 도서관에서 회의가 있습니다": ["도서관", "회의"],
    "พรุ่งนี้ประชุมที่ห้องสมุด": ["ห้องสมุด", "ประชุม"],
    "Встреча будет в библиотеке": ["библиотека", "где встречи?"],
    "To be or not to be": ["to be or not to be"],
    "Ship it 🚀": ["🚀"],
}


async def test_each_query_finds_its_note_first(notes):
    await notes.add(*NOTES)
    firsts = {query: (await notes.find(query))[:1] for queries in NOTES.values() for query in queries}
    assert firsts == {query: [note] for note, queries in NOTES.items() for query in queries}


@pytest.mark.parametrize("query", ["quillwort", "what is the quillwort?", '"', "'", "*", "?!", "\\", "!pinned", "火车"])
async def test_a_query_that_matches_nothing_returns_nothing(notes, query):
    await notes.add(*NOTES, thread="all", pinned=True)
    assert await notes.find(query) == []


async def test_other_phrasings_find_more(notes):
    await notes.add("The automobile is in the garage", "The kettle is new")
    assert await notes.find("where is the car") == []
    assert await notes.find("where is the car", also=["vehicle", "automobile"]) == ["The automobile is in the garage"]


async def test_a_tag_is_searched(notes):
    await notes.add({"content": "Rotate them monthly", "tags": ["credentials"]}, "Water them daily")
    assert await notes.find("credential") == ["Rotate them monthly"]


async def test_a_whole_prompt_finds_the_one_word_that_matters(notes):
    await notes.add(*(f"Routine note {n} on the usual work" for n in range(300)), "The quillwort needs shade")
    filler = [f"unheard{chr(97 + n % 26)}{chr(97 + n // 26)}" for n in range(150)]
    prompt = " ".join([*filler[:75], "routine quillwort work", *filler[75:]]).ljust(limits.QUERY_CHARS, ".")
    assert (await notes.find(prompt))[0] == "The quillwort needs shade"


async def test_a_note_beats_a_long_text_that_has_its_words_by_chance(notes):
    chatter = " ".join(f"word{n}" for n in range(500))
    await notes.add("The cache timeout is short", f"{chatter} cache {chatter} timeout {chatter}")
    assert (await notes.find("timeout of the cache"))[0] == "The cache timeout is short"


@pytest.mark.parametrize("words", [150, 600])
async def test_many_long_texts_do_not_crowd_out_a_note(notes, words):
    chatter = " ".join(f"word{n}" for n in range(words))
    await notes.add("The cache timeout is short", *(f"{n} cache {chatter} timeout" for n in range(100)))
    assert (await notes.find("cache timeout"))[0] == "The cache timeout is short"


async def test_documents_with_every_word_leave_room_for_a_note_with_most_and_are_all_found(notes):
    chatter = " ".join(f"word{n}" for n in range(2000))
    await notes.add("The cache timeout is short", *(f"{n} cache {chatter} timeout {chatter} redis" for n in range(70)))
    await notes.add(*(f"Other note {n}" for n in range(200)))
    found = await notes.find("redis cache timeout", limit=100, whole=True)
    assert (found[0], len(found)) == ("The cache timeout is short", 71)


async def test_the_reply_shows_the_part_of_a_long_text_that_matched(notes):
    await notes.add("Nothing much happened to the key. " * 900 + "The spare key is under the blue pot. " + "So. " * 900)
    [shown] = (await replies.recall(notes.service, query="where are the spare keys?"))["memories"]
    assert shown["cut"]
    assert "spare key is under the blue pot" in shown["content"]
