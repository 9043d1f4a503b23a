"""The text of an HTML page, cut at its headings. The parser runs no script and loads nothing."""

import re
from collections.abc import Iterator
from itertools import accumulate

from selectolax.lexbor import LexborHTMLParser, LexborNode

from hanzo_recall.errors import InvalidInput
from hanzo_recall.transfer.readers.outline import Part
from hanzo_recall.transfer.sources import DOCUMENT_BYTES, Source
from hanzo_recall.transfer.splitting import PART_CHARS, pieces

DEPTH = 5_000

_NOT_CONTENT = (
    "script, style, template, noscript, svg, iframe, nav, select, [role=navigation], .headerlink, .hash-link,"
    " [hidden]:not([hidden=until-found]),"
    # Only icons and the like: while a dialog is open, the whole page behind it is aria-hidden.
    " :is(a, i, span)[aria-hidden=true]"
)
_EXPONENT = re.compile(r"[-−+]?\d")
_HEADINGS = {f"h{level}": level for level in range(1, 7)}
_PARAGRAPHS = (
    "p div section article aside header footer main blockquote figure figcaption details summary address form"
    " ul ol dl table caption hr h1 h2 h3 h4 h5 h6"
)
_BEFORE = dict.fromkeys(_PARAGRAPHS.split(), "\n\n") | {"li": "\n- ", "tr": "\n", "br": "\n", "dt": "\n", "dd": "\n"}
_HEADING_CHARS = 200
# Parsing takes time quadratic in the depth, so tags are counted first, except those that need no end tag.
_NESTING = re.compile(
    rb"<(/?)(?!(?:a|p|li|d[dt]|t[dhr]|[bh]r|wbr|img|input|meta|link|option|area|col|source|param)[\s>])"
    rb"[a-z][\w:-]*+(?:\s[^<>]*+)?(?<!/)>",
    re.IGNORECASE,
)
# The parser lets no NUL through, so it can mark a heading: NUL, its level, its text, NUL.
_MARKED_HEADING = re.compile("\0([1-6]) ([^\0]*)\0")
_SPACE = re.compile(r"\s+")


def parts_in(source: Source) -> Iterator[Part]:
    data = source.data(DOCUMENT_BYTES)
    if max(accumulate(-1 if tag[1] else 1 for tag in _NESTING.finditer(data)), default=0) > DEPTH:
        raise InvalidInput(f"nests deeper than {DEPTH:,} levels. Print it to a PDF, and import that.")
    return parts_of_html(source, data)


def parts_of_html(source: Source, html: str | bytes) -> Iterator[Part]:
    page = LexborHTMLParser(html, encoding=True)
    for node in reversed(page.css(_NOT_CONTENT)):
        node.decompose()
    _mark_formatting(page)
    root = _main(page) or page.body
    title = _line(element) if (element := page.css_first("title")) else ""
    first, *rest = _MARKED_HEADING.split(source.redacted(_text(root) if root else ""))
    headings = {0: title} if title and not (root and root.css_first("h1")) else {}
    sections = [(tuple(headings.values()) or ((title,) if title else ()), first.strip())]
    for level, heading, text in zip(map(int, rest[::3]), rest[1::3], rest[2::3], strict=True):
        headings = {above: name for above, name in headings.items() if above < level} | {level: heading}
        sections.append((tuple(headings.values()), text.strip()))
    for number, (path, text) in enumerate(sections):
        following = sections[number + 1][0] if number + 1 < len(sections) else ()
        # An empty section becomes a part only if it has no subsection, which would repeat its heading.
        if number and not text and following[: len(path)] != path:
            yield Part(0, path, "")
        for piece in pieces(text, PART_CHARS):
            yield Part(0, path, piece)


def _mark_formatting(page: LexborHTMLParser) -> None:
    """Keep the formatting without which a value would be wrong: `10^3` is not 103, and `~~$40~~` is not the price."""
    for node in page.css("sup"):
        if _EXPONENT.match(node.text(deep=False)):
            node.insert_before("^")
    for node in page.css(":is(del, s, strike):not(:empty)"):
        node.insert_before("~~")
        node.insert_after("~~")


def _main(page: LexborHTMLParser) -> LexborNode | None:
    """The element that the page marks as its content, unless that is empty or there are several."""
    marked = page.css("main") or page.css("[role=main]")
    return marked[0] if len(marked) == 1 and marked[0].text().strip() else None


def _text(root: LexborNode) -> str:
    """Paragraphs, list items and table rows each start a line. Only `pre` keeps its own white space."""
    out: list[str] = []
    gap = ""
    """What stands between the last text and the next."""
    pending: list[LexborNode | str] = [root]
    while pending:
        node, text = pending.pop(), ""
        if isinstance(node, str):
            gap = gap if gap and node == " " else node
        elif node.is_text_node:
            text = _SPACE.sub(" ", node.text_content or "")
            gap = gap or " " * text.startswith(" ")
            pending += [" "] * (text.endswith(" ") and text != " ")
            text = text.strip()
        elif node.tag == "pre":
            for line_break in node.css("br"):
                line_break.replace_with("\n")
            gap, text = "\n\n", node.text().strip("\n")
            pending.append("\n\n")
        elif node.tag in _HEADINGS and 0 < len(heading := _line(node)) <= _HEADING_CHARS:
            gap, text = "\n", f"\0{_HEADINGS[node.tag]} {heading}\0"
        elif node.is_element_node:
            if node.tag in ("td", "th") and _follows_element(node):
                # An empty cell keeps its bar, so that the others stay in their columns.
                gap = gap + "| " if gap.endswith(("\n", "| ")) else " | "
            elif node.tag in _BEFORE and not _is_first_in_item(node):
                gap = _BEFORE[node.tag]
                pending += ["\n\n"] * (gap == "\n\n")
            elif node.tag == "p":
                gap = gap or " "
                pending.append(" ")
            pending += reversed(list(node.iter(include_text=True)))
        if text:
            out += gap, text
            gap = ""
    return "".join(out)


def _follows_element(node: LexborNode) -> bool:
    earlier = node.prev
    while earlier and not earlier.is_element_node:
        earlier = earlier.prev
    return earlier is not None


def _is_first_in_item(node: LexborNode) -> bool:
    """Word puts a paragraph in each cell and list item, which should not break its line."""
    parent = node.parent
    return node.tag == "p" and bool(parent and parent.tag in ("td", "th", "li")) and not _follows_element(node)


def _line(node: LexborNode) -> str:
    for line_break in node.css("br"):
        line_break.replace_with(" ")
    return _SPACE.sub(" ", node.text()).strip()
