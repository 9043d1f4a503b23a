import pytest

from hanzo_recall.transfer.readers.outline import parts_of


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("# A ###\none\n\nB\n--\ntwo", [(("A",), "one"), (("A", "B"), "two")]),
        ("# A\n````md\n```\n# no\n```\n````\n# B\ntwo", [(("A",), "````md\n```\n# no\n```\n````"), (("B",), "two")]),
        ("- item\n  ```\n  open\n# A\none", [((), "- item\n\n  ```\n  open"), (("A",), "one")]),
        ("> # quoted\n> ```\n> code\n> ```", [((), "> # quoted\n> ```\n> code\n> ```")]),
        ("one\ntwo\n---\n#tag", [((), "one\ntwo\n---\n#tag")]),
        ("#\xa0A\none", [(("A",), "one")]),
        ("- [idea] one\n  more\n- plain", [((), "- [idea] one\n  more"), ((), "- plain")]),
    ],
)
def test_blocks_are_found_as_commonmark_defines_them(text, parts):
    assert [(part.headings, part.text) for part in parts_of(text)] == parts


@pytest.mark.parametrize("unit", ["> ", "- ", "[a]: <\n", "a\n", "`", "<div>\n", "\t"])
def test_repeated_markup_loses_no_text(unit):
    assert list(parts_of(unit * 20_000 + "\n\nThe end."))[-1].text.endswith("The end.")
