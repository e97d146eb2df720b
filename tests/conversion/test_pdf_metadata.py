"""A PDF is sent without its author, its XMP and its photos' positions, and still shows the same."""

import io
import subprocess

import pypdf
import pypdfium2
import pytest

from chatmedia import ChatClient, Media, convert, fit
from chatmedia.testing import FakeModel
from support.media_files import image
from support.private_files import PLACE, located, tells_its_place
from support.skips import require

CLAUDE = "anthropic:claude-sonnet-5-6"
SECRET = PLACE.encode()


def stream(dictionary, data, length=None):
    return b"<<%b/Length %b>>\nstream\n%b\nendstream" % (dictionary, length or b"%d" % len(data), data)


def document(
    information=b"<</Producer (Writer)>>", photo=None, xmp=b"null", more=(), field=b"(Ann)", text=b"Total"
):
    """One page with a text, a JPEG and a form's field. The information is object 8, and `more` start at 9."""
    photo = photo or image("JPEG")
    size = b"/Width %d/Height %d" % (Media(photo).width, Media(photo).height)
    objects = [
        b"<</Type/Catalog/Pages 2 0 R/Metadata 6 0 R/AcroForm<</Fields[7 0 R]>>>>",
        b"<</Type/Pages/Kids[3 0 R]/Count 1>>",
        b"<</Type/Page/Parent 2 0 R/MediaBox[0 0 200 200]/Contents 4 0 R/Annots[7 0 R]/Resources<</XObject<</I 5 0 R>>"
        b"/Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>>>",
        stream(b"", b"BT /F 9 Tf 9 180 Td (%b) Tj ET 99 0 0 99 0 0 cm /I Do" % text),
        stream(b"/Subtype/Image%b/ColorSpace/DeviceRGB/BitsPerComponent 8/Filter/DCTDecode" % size, photo),
        xmp,
        b"<</Type/Annot/Subtype/Widget/FT/Tx/T (name)/V %b/Rect[9 120 99 140]>>" % field,
        information,
        *more,
    ]
    data, index = b"%PDF-1.7\n", b"xref\n0 %d\n0000000000 65535 f \n" % (len(objects) + 1)
    for number, each in enumerate(objects, 1):
        index += b"%010d 00000 n \n" % len(data)
        data += b"%d 0 obj\n%b\nendobj\n" % (number, each)
    trailer = b"trailer\n<</Size %d/Root 1 0 R/Info 8 0 R>>\nstartxref\n%d\n%%%%EOF\n"
    return data + index + trailer % (len(objects) + 1, len(data))


def sent(data, **options):
    with FakeModel("Read.") as fake:
        assert ChatClient(CLAUDE, **options).send("Read", data).losses == ()
    return fake.requests[0].media[0].read()


def shown(data):
    page = pypdfium2.PdfDocument(data)[0]
    fields = pypdf.PdfReader(io.BytesIO(data), strict=True).get_form_text_fields()
    return page.render().to_pil().tobytes(), page.get_textpage().get_text_range(), fields


def information(data):
    return dict(pypdf.PdfReader(io.BytesIO(data), strict=True).metadata)


XMP = b"/Type/Metadata/Subtype/XML"
PRIVATE = {
    "author": lambda: document(b"<</Author (a (b) \\) >> %b)/Producer (Writer)/Company<41>>>" % SECRET),
    "loose value": lambda: document(b"<</Title 9 0 R/Producer (Writer)>>", more=[b"(%b)" % SECRET]),
    "xmp": lambda: document(xmp=stream(XMP, SECRET)),
    "xmp with a loose length": lambda: document(
        xmp=stream(XMP, SECRET, b"9 0 R"), more=[b"%d" % len(SECRET)]
    ),
    "photo": lambda: document(photo=located(orientation=6)),
}


@pytest.mark.parametrize("name", PRIVATE)
def test_private_metadata_goes_and_the_page_stays(name):
    data = PRIVATE[name]()
    assert tells_its_place(data)
    for cleaned in (sent(data), fit(data, CLAUDE).read(), convert(data, CLAUDE)[0].media.read()):
        assert not tells_its_place(cleaned)
        assert (len(cleaned), shown(cleaned)) == (len(data), shown(data))
        assert information(cleaned) == {"/Producer": "Writer"}
    assert sent(data, keep_metadata=True) == data


def test_a_pdf_with_nothing_private_goes_byte_for_byte():
    data = document(text=b"/Info 7 0 R 8 0 obj <</Author 1>> endobj")
    assert sent(data) == data


def test_a_value_that_a_field_shares_stays():
    data = document(b"<</Author 9 0 R/Producer (Writer)>>", more=[b"(Ann Lee)"], field=b"9 0 R")
    assert information(sent(data)) == {"/Producer": "Writer"}
    assert shown(sent(data))[2] == {"name": "Ann Lee"}


def test_an_earlier_revisions_author_goes_too():
    writer = pypdf.PdfWriter(io.BytesIO(PRIVATE["author"]()), incremental=True)
    writer.add_metadata({"/Author": "Someone else"})
    writer.write(file := io.BytesIO())
    assert tells_its_place(file.getvalue())
    cleaned = sent(file.getvalue())
    assert (tells_its_place(cleaned), information(cleaned)) == (False, {"/Producer": "Writer"})


@pytest.mark.parametrize(
    "options",
    [
        ["--object-streams=generate"],
        ["--object-streams=generate", "--linearize"],
        ["--encrypt", "", "owner", "256", "--"],
    ],
    ids=["object streams", "linearized", "owner's password"],
)
def test_other_layouts_stay_valid(options, tmp_path):
    require("qpdf")
    source, rewritten, cleaned = (tmp_path / f"{name}.pdf" for name in ("source", "rewritten", "cleaned"))
    source.write_bytes(PRIVATE["author"]())
    subprocess.run(["qpdf", *options, source, rewritten], check=True)
    cleaned.write_bytes(sent(rewritten.read_bytes()))
    subprocess.run(["qpdf", "--check", cleaned], check=True, capture_output=True)
    before, after = (pypdfium2.PdfDocument(each.read_bytes()) for each in (rewritten, cleaned))
    assert [PLACE in each.get_metadata_value("Author") for each in (before, after)] == [True, False]
    assert before[0].render().to_pil().tobytes() == after[0].render().to_pil().tobytes()
