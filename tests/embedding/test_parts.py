from hypothesis import given
from hypothesis import strategies as st

from hanzo_recall.embedding import parts

PIECES = ["word ", "End. ", "\n\n", "图书馆", "。", "🙂" * 40, "x" * 300, " " * 200, "a, "]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=20), max_size=200).map("".join))
def test_parts_cover_the_text_and_are_neither_long_nor_scraps(text):
    split = parts.split(text)
    assert "".join(split) == text
    assert all(len(part.encode()) <= 500 for part in split)
    assert len(split) == 1 or all(len(part) >= 40 for part in split)


def test_a_short_text_is_one_part():
    assert parts.starts("") == parts.starts("x" * 500) == [0]


def test_cuts_fall_between_paragraphs_and_else_between_sentences():
    paragraph = "This is one sentence of a few. " * 10 + "\n\n"
    assert parts.starts(paragraph * 3) == [0, len(paragraph), 2 * len(paragraph)]
    assert all(part.endswith("。") for part in parts.split("明天下午在图书馆开会。" * 100))
