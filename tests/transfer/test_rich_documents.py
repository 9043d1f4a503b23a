"""PDF, Word, HTML and notebooks."""

import json
import re
import socket
import zlib
from pathlib import Path

import pytest

from hanzo_recall.errors import MissingDependency
from hanzo_recall.plugins import installing
from hanzo_recall.transfer.importing import import_path
from tests.harness import contents
from tests.transfer.making import PICTURE, docx, paragraph, pdf, zipped
from tests.transfer.stored import everything, live, write

pytest.importorskip("pypdfium2", reason="install the `documents` extra")

KEY = "ghp_" + "a1B2" * 9


def notebook(*cells):
    return json.dumps({"cells": cells, "metadata": {}, "nbformat": 4})


def code(text, *outputs):
    return {"cell_type": "code", "source": text.splitlines(keepends=True), "outputs": outputs}


@pytest.mark.parametrize("packed", [False, True])
async def test_a_question_finds_the_page_of_a_pdf(service, packed):
    data = pdf("The kiln is fired on Mondays.", "", "Glazes are kept in the cel-\nlar.")
    await import_path(service, write("a.zip", zipped({"shop.pdf": data})) if packed else write("shop.pdf", data))
    hit = (await service.recall("what is in the cellar?"))["memories"][0]
    assert hit["content"] == "shop.pdf > page 3\n\nGlazes are kept in the cellar."
    assert hit["metadata"] == {"page": 3}
    assert {memory["kind"] for memory in await everything(service)} == {"document"}


async def test_a_part_that_moves_to_another_page_keeps_its_id(service):
    await import_path(service, write("shop.pdf", pdf("Kiln", "Glazes")))
    before = await live(service)
    report = await import_path(service, write("shop.pdf", pdf("Cover", "Prices", "Kiln")))
    after = await live(service)
    assert (report["added"], report["replaced"], len(after)) == (2, 1, 3)
    assert after["shop.pdf > page 3\n\nKiln"]["id"] == before["shop.pdf > page 1\n\nKiln"]["id"]
    assert (await import_path(service, "shop.pdf"))["id"] is None


async def test_scanned_pages_among_others_are_named(service):
    report = await import_path(service, write("a.pdf", pdf("Typed", PICTURE, "", PICTURE)))
    assert (report["added"], report["failed"]) == (1, 0)
    assert "scanned or only pictures (2, 4)" in report["notices"][0]


async def test_a_filled_form_gives_what_was_typed_into_it(service):
    fields = "/FT/Tx/T(f1)/TU(Kiln)/V(Number 7)", "/FT/Tx/T(Cone)/V(04)", "/FT/Tx/T(Blank)", "/FT/Btn/T(Paid)/V/Off"
    await import_path(service, write("order.pdf", pdf("Order", fields=fields)))
    assert list(await live(service)) == ["order.pdf > page 1\n\nOrder\n\nKiln: Number 7\nCone: 04"]


@pytest.mark.parametrize(
    ("page", "text"),
    [
        ('<div aria-hidden="true">Celadon<i aria-hidden="true">star</i></div><p>Cookies?', "Celadon\n\nCookies?"),
        ("<main> </main><article>Celadon</article>", "Celadon"),
        ("<main>Celadon</main><main>Tenmoku</main>", "Celadon\n\nTenmoku"),
        ("<p>Menu</p><main><div role=main>Celadon</div></main>", "Celadon"),
        ("10<sup>3</sup> on the 1<sup>st</sup>, <del>$40</del>$30<s></s>", "10^3 on the 1st, ~~$40~~$30"),
    ],
)
async def test_a_saved_page_loses_no_text_and_changes_no_value(service, page, text):
    await import_path(service, write("a.html", page))
    assert list(await live(service)) == [f"a.html\n\n{text}"]


async def test_a_page_that_only_a_script_would_fill_is_named(service):
    write("in/app.html", "<title>App</title><div id=root></div><script>draw()</script>")
    report = await import_path(service, write("in/note.txt", "Fine").parent)
    assert "app.html has no text" in report["notices"][0]


LOCKED = f"/Encrypt<</Filter/Standard/V 1/R 2/P -4/O<{'ab' * 32}>/U<{'cd' * 32}>>>/ID[<00><00>]"


@pytest.mark.parametrize(
    ("name", "make", "reason"),
    [
        ("a.pdf", lambda: pdf(PICTURE, PICTURE), "scanned.*OCR"),
        ("a.pdf", lambda: pdf("Secret", trailer=LOCKED), "is encrypted"),
        ("a.pdf", lambda: b"<html>Sign in</html>", "not a PDF"),
        ("a.pdf", lambda: b"", "not a PDF"),
        ("a.docx", lambda: b"\xd0\xcf\x11\xe0" + bytes(600), "is encrypted"),
        ("a.docx", lambda: b"text", "not a Word document"),
        ("a.docx", lambda: zipped({"other.xml": "<a/>"}), "not a Word document"),
        ("a.docx", lambda: docx("<w:p>"), "is damaged"),
        ("a.docx", lambda: docx(" " * 33 * 2**20), "would unpack to 33 MB"),
        ("a.docx", lambda: docx("<w:p/>" * 10**6), "over 1,000,000 XML elements"),
        ("a.html", lambda: "<x-y a=1>" * 6_000, "nests deeper"),
        ("a.html", lambda: "<div>" * 200_000, "nests deeper"),
        ("a.ipynb", lambda: notebook(code("x"), code("y"))[:-45], "not valid JSON"),
        ("a.ipynb", lambda: '{"worksheets": []}', "format 4"),
    ],
)
async def test_a_document_that_cannot_be_read_says_why_and_costs_only_itself(service, name, make, reason):
    write(f"in/{name}", make())
    report = await import_path(service, write("in/note.txt", "Fine").parent)
    [problem] = report["problems"]
    assert problem["file"].endswith(name)
    assert re.search(reason, problem["reason"])
    assert list(await live(service)) == ["Fine"]


async def test_a_word_document_is_cut_at_its_headings_and_keeps_its_rows(service):
    rows = ("".join(f"<w:tc>{paragraph(cell)}</w:tc>" for cell in row) for row in (("", "Cone"), ("Red", "04")))
    table = "<w:tbl>" + "".join(f"<w:tr>{row}</w:tr>" for row in rows) + "</w:tbl>"
    body = paragraph("Firing", "Heading1") + paragraph("# Slowly.") + paragraph("Heat", "Heading2") + table
    write("in/~$shop.docx", b"lock")
    assert not (await import_path(service, write("in/shop.docx", docx(body)).parent))["failed"]
    assert list(await live(service)) == [
        "shop.docx > Firing\n\n# Slowly.",
        "shop.docx > Firing > Heat\n\n| Cone\nRed | 04",
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "windows-1252"])
async def test_a_page_gives_its_text_without_its_menus_and_scripts(service, encoding):
    page = f"""<meta charset="{encoding}"><title>Café</title><style>p {{}}</style><nav>Home</nav>
        <p>Open <b>daily</b>,
        from <i>8</i>.<script>track()</script><p hidden>Draft<h2>Menu<a class="headerlink">#</a></h2>
        <ul><li>Tea<p>(hot)</p><li><p>Cr&ecirc;pes</p></ul><pre>if x:\n  brew()</pre>Ask us.<h2>Jobs</h2>"""
    await import_path(service, write("cafe.html", page.encode(encoding)))
    assert list(await live(service)) == [
        "cafe.html > Café\n\nOpen daily, from 8.",
        "cafe.html > Café > Menu\n\n- Tea (hot)\n- Crêpes\n\nif x:\n  brew()\n\nAsk us.",
        "cafe.html > Café > Jobs",
    ]


async def test_a_notebook_gives_its_cells_and_the_start_of_their_output(service):
    outputs = {"text": ["loss 0.5\n"] * 50_000}, {"data": {"image/png": "A" * 10**6, "text/plain": "<Figure>"}}
    heading = {"cell_type": "markdown", "source": "# Training\n![](data:image/png;base64,AAAA)"}
    failing = code("# not a heading\nfit()", {"ename": "KeyError", "evalue": "'lr'", "traceback": ["frames"]})
    await import_path(service, write("run.ipynb", notebook(heading, failing, code("train()", *outputs))))
    [text] = await live(service)
    assert text.startswith(
        "run.ipynb > Training\n\n![]()\n\n```\n# not a heading\nfit()\n```\n\n```output\nKeyError: 'lr'"
    )
    assert text.endswith("…\n```") and "loss 0.5" in text and len(text) < 1_200


async def test_every_format_is_redacted(service):
    write("in/a.pdf", pdf(KEY))
    write("in/a.docx", docx(paragraph(KEY)))
    write("in/a.html", f"<h1>{KEY}</h1><p>{KEY[:9]}<b>{KEY[9:]}</b>")
    write("in/a.ipynb", notebook(code("print(key)", {"text": "x " * 490 + KEY})))
    assert (await import_path(service, "in"))["redacted"] == 4
    assert "a1B2" not in json.dumps(await everything(service))


async def test_a_document_loads_nothing_that_it_refers_to(service):
    private = write("private.txt", "Private").absolute().as_uri()
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/"
        entities = f'<!DOCTYPE d [<!ENTITY a SYSTEM "{url}"><!ENTITY b SYSTEM "{private}">]>'
        write("in/a.docx", docx(paragraph("Word &a; &b;"), entities))
        write("in/a.html", f'<link rel=stylesheet href="{url}"><img src="{url}"><iframe src="{private}"></iframe>Page')
        await import_path(service, "in")
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
    assert list(await live(service)) == ["a.docx\n\nWord", "a.html\n\nPage"]


async def test_without_the_extra_the_message_gives_the_command_and_nothing_is_lost(service, monkeypatch):
    await import_path(service, write("in/shop.pdf", pdf("Kiln")).parent)
    monkeypatch.setattr(installing, "present", lambda extra: False)
    with pytest.raises(MissingDependency, match="hanzo-recall enable documents --install"):
        await import_path(service, "in/shop.pdf")
    report = await import_path(service, write("in/note.txt", "Fine").parent)
    assert (report["added"], report["skipped"], report["failed"]) == (1, 1, 0)
    assert "hanzo-recall enable documents --install" in report["notices"][0]
    assert contents(await service.recall("kiln")) == ["shop.pdf > page 1\n\nKiln"]


async def test_a_scan_does_not_keep_a_renamed_folder_from_being_followed(service):
    for name, content in {"a.txt": "A", "b.txt": "B", "c.txt": "C", "d.pdf": pdf("Typed")}.items():
        write(f"old/{name}", content)
    await import_path(service, "old")
    Path("old").rename("new")
    write("new/c.txt", "Edited")
    write("new/d.pdf", pdf(PICTURE))
    await import_path(service, "new")
    assert set(await live(service)) == {"A", "B", "Edited", "d.pdf > page 1\n\nTyped"}


def inflating(megabytes):
    """A small PDF whose one page unpacks to this size."""
    packer = zlib.compressobj(1)
    packed = b"".join(packer.compress(b" " * 2**20) for _ in range(megabytes)) + packer.flush()
    stream = b"<</Filter/FlateDecode/Length %d>>\nstream\n%b\nendstream" % (len(packed), packed)
    # The table of offsets no longer fits, so PDFium rebuilds it.
    return re.sub(rb"<</Length.*endstream", lambda _: stream, pdf("Bomb"), flags=re.DOTALL)


@pytest.mark.parametrize("fault", ["memory", "time", "crash"])
async def test_a_pdf_that_exhausts_or_crashes_the_reader_is_reported_alone(service, monkeypatch, fault):
    from hanzo_recall.transfer.readers import pdf as reader

    write("in/a.pdf", inflating(400) if fault == "memory" else pdf(*["Slow"] * 500))
    write("in/b.txt", "Kiln")
    if fault == "time":
        monkeypatch.setattr(reader, "SECONDS", 0)
        monkeypatch.setattr(reader, "SECONDS_A_PAGE", 0)
    if fault == "crash":
        script = write("crash.py", "import os; print('[\"Half a page\", false]', flush=True); os.kill(os.getpid(), 9)")
        monkeypatch.setattr(reader.pdf_worker, "__file__", str(script))
    report = await import_path(service, "in")
    assert {"memory": "200 MB of memory", "time": "too long", "crash": "crashed the PDF reader"}[fault] in str(report)
    assert set(await live(service)) == {"Kiln"}
