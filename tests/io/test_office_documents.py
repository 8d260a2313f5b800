"""Text extraction from PDF, Word and OpenDocument files."""

import pytest
lazy import docx
lazy import odfdo

from tests.helpers import get_model_state, make_pdf, make_workbook, write_file


def test_directory_may_mix_document_formats(cli):
    write_file("d/billing/a.pdf", make_pdf("refund my order"))
    write_file("d/bug/b.txt", "the app")
    docx_document = docx.Document()
    docx_document.add_paragraph("char").add_run("ged")  # one word in two runs
    docx_document.add_table(1, 1).cell(0, 0).text = "twice"
    docx_document.save("d/billing/c.docx")
    odt_document = odfdo.Document("text")
    odt_document.body.clear()
    odt_document.body.extend([odfdo.Header(1, "it"), odfdo.Paragraph("crashes\tdaily")])
    odt_document.save("d/bug/d.odt")

    cli("train", "d")

    terms = get_model_state()[1]
    assert " ".join(terms) == "app charged crashes daily it my order refund the twice"
    assert cli("predict", "d").get_column("label") == ["billing", "billing", "bug", "bug"]
    assert cli("predict", stdin=make_pdf("refund")).get_column("label") == ["billing"]


@pytest.mark.parametrize(
    ("name", "content", "expected_message"),
    [
        ("a.pdf", make_pdf(""), "scanned"),
        ("a.pdf", make_pdf("team", is_encrypted=True), "password"),
        ("a.pdf", b"%PDF-1.4\nbroken", "corrupt"),
        ("a.docx", b"PK\x03\x04broken", "corrupt"),
        ("a.odt", make_workbook(a=[]), "corrupt"),
    ],
    ids=["pdf-without-text", "encrypted-pdf", "corrupt-pdf", "corrupt-docx", "xlsx-named-odt"],
)
def test_error_names_an_unreadable_document(cli, trained, name, content, expected_message):
    write_file(f"d/{name}", content)
    write_file("d/b.txt", "team")
    message = cli("predict", "d", status=1).err
    assert f"d/{name}" in message
    assert expected_message in message
    assert cli("predict", "d", "--skip-bad").get_column("status") == ["error", "ok"]
