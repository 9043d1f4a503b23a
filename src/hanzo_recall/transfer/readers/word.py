"""A Word document, which mammoth turns into HTML."""

import io
import zipfile
from collections.abc import Iterator
from xml.etree import ElementTree
from xml.parsers.expat import ExpatError

import mammoth

from hanzo_recall.errors import InvalidInput
from hanzo_recall.transfer.readers.html import parts_of_html
from hanzo_recall.transfer.readers.outline import Part
from hanzo_recall.transfer.reading import UNREADABLE
from hanzo_recall.transfer.sources import MEDIA_BYTES, Source

XML_BYTES = 32 * 2**20
ELEMENTS = 1_000_000
"""mammoth takes about 1 KB of memory for each."""

_OLE = b"\xd0\xcf\x11\xe0"
"""The container of an encrypted .docx, and of a .doc."""


def parts_in(source: Source) -> Iterator[Part]:
    data = source.data(MEDIA_BYTES)
    if data.startswith(_OLE):
        raise InvalidInput("is encrypted, or in the old .doc format. Save it as .docx with no password.")
    try:
        converted = mammoth.convert_to_html(
            _xml_only(data),
            style_map="p[style-name='Title'] => h1:fresh\ncomment-reference => sup",
            include_embedded_style_map=False,
            external_file_access=False,
            convert_image=lambda image: [],
        )
    except InvalidInput:
        raise
    except (*UNREADABLE, ExpatError, ElementTree.ParseError, RuntimeError) as error:
        raise InvalidInput("is damaged, or is not a Word document. Save it again as .docx.") from error
    return parts_of_html(source, converted.value)


def _xml_only(data: bytes) -> io.BytesIO:
    """A copy without the pictures, in which no member can unpack to more than was checked here."""
    copy, elements = io.BytesIO(), 0
    with zipfile.ZipFile(io.BytesIO(data)) as archive, zipfile.ZipFile(copy, "w") as out:
        members = {each.filename: each for each in archive.infolist() if each.filename.endswith((".xml", ".rels"))}
        if (size := sum(each.file_size for each in members.values())) > XML_BYTES:
            raise InvalidInput(
                f"would unpack to {size >> 20:,} MB of XML; the limit is {XML_BYTES >> 20} MB. Split it."
            )
        for name, each in members.items():
            with archive.open(each) as member:
                xml = member.read(each.file_size)
            if (elements := elements + xml.count(b"<") - xml.count(b"</")) > ELEMENTS:
                raise InvalidInput(f"has over {ELEMENTS:,} XML elements, the limit for one Word document. Split it.")
            out.writestr(name, _without_formatting(xml) if name == "word/styles.xml" else xml)
    return copy


def _without_formatting(styles: bytes) -> bytes:
    """Only the styles' names and numbering matter. For a short document, mammoth would spend most time on the rest."""
    root = ElementTree.fromstring(styles)
    root[:] = root.findall("{*}style")
    for style in root:
        style[:] = [*style.findall("{*}name"), *style.findall("{*}pPr[{*}numPr]")]
    return bytes(ElementTree.tostring(root))
