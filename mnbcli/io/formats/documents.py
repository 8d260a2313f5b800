"""Text extraction from PDF, Word and OpenDocument files, each of which is one document."""

import io
from collections.abc import Callable
from contextlib import closing
from functools import partial

lazy import docx
lazy import odfdo
lazy import pypdfium2

from mnbcli.io import archives
from mnbcli.io.errors import (
    UnreadableFileError,
    make_corrupt_file_error,
    make_document_too_large_error,
    make_password_protected_error,
)
from mnbcli.io.formats.base import FileFormat
from mnbcli.io.schema import InputSchema
from mnbcli.utils import limits
from mnbcli.utils.errors import MnbError, require_extra

# Word stores a text box twice; the second copy is a fallback for older programs.
_DOCX_PARAGRAPHS_XPATH = "//w:p[not(ancestor::*[local-name()='Fallback'])]"
_DOCX_RUNS_XPATH = "./w:r | ./*[not(self::w:r or self::w:del or self::w:moveFrom)]//w:r"
_ODT_PARAGRAPHS_XPATH = (
    "(//text:p | //text:h)[not(ancestor::text:tracked-changes or ancestor::text:p)]"
)
# PDFium joins a word that was hyphenated at a line break, and leaves this character in it.
_PDFIUM_HYPHEN_MARKER = "\ufffe"

# Returns the text of a file, from its bytes and display name.
type _DocumentParser = Callable[[bytes, str], str]


def _extract_pdf_text(data: bytes, source_name: str) -> str:
    page_texts = []
    character_count = 0
    try:
        with closing(pypdfium2.PdfDocument(data)) as document:
            for page in document:
                with closing(page):
                    page_text = page.get_textpage().get_text_range()
                page_texts.append(page_text)
                character_count += len(page_text)
                if character_count > limits.MAX_DOCUMENT_BYTES:
                    raise make_document_too_large_error(source_name)
    except pypdfium2.PdfiumError as error:
        if "password" in str(error):
            raise make_password_protected_error(source_name) from None
        raise
    text = "\n".join(page_texts).replace(_PDFIUM_HYPHEN_MARKER, "")
    if not text.strip():
        raise MnbError(
            f"{source_name} is a scanned or empty PDF: it has no text layer.",
            "Run OCR on it first, for example with ocrmypdf.",
        )
    return text


def _open_office_package(data: bytes, source_name: str) -> io.BytesIO:
    """Return `data` as a file, after checking that it is an unencrypted zip of acceptable size."""
    if archives.is_encrypted_office_file(data):
        raise make_password_protected_error(source_name)
    package = archives.open_validated_zip(
        io.BytesIO(data), source_name, limits.MAX_OFFICE_DOCUMENT_BYTES, "Split the document."
    )
    if archives.is_encrypted_opendocument(package):
        raise make_password_protected_error(source_name)
    return io.BytesIO(data)


def _extract_docx_text(data: bytes, source_name: str) -> str:
    document = docx.Document(_open_office_package(data, source_name))
    # `document.paragraphs` omits tables, text boxes and tracked insertions.
    paragraphs = document.element.xpath(_DOCX_PARAGRAPHS_XPATH)
    return "\n".join(
        "".join(run.text for run in paragraph.xpath(_DOCX_RUNS_XPATH)) for paragraph in paragraphs
    )


def _extract_odt_text(data: bytes, source_name: str) -> str:
    document = odfdo.Document(_open_office_package(data, source_name))
    paragraphs = document.body.get_elements(_ODT_PARAGRAPHS_XPATH)
    return "\n".join(paragraph.inner_text for paragraph in paragraphs)


def _extract_documents(
    format_name: str, parser: _DocumentParser, data: bytes, source_name: str, schema: InputSchema
) -> list[str]:
    """Return the file's single document. Raise UnreadableFileError if `parser` fails."""
    if format_name == "pdf":
        require_extra("pypdfium2", "pdf")
    try:
        text = parser(data, source_name)
    except MemoryError:
        raise
    except MnbError as error:
        raise UnreadableFileError(*error.template_parts) from None
    except Exception as error:  # the libraries propagate arbitrary exceptions from their parsers
        corruption_error = make_corrupt_file_error(source_name, format_name, error)
        raise UnreadableFileError(*corruption_error.template_parts) from None
    if len(text) > limits.MAX_DOCUMENT_BYTES:
        raise make_document_too_large_error(source_name)
    return [text]


def _create_document_format(
    name: str, parser: _DocumentParser, magic_bytes: tuple[bytes, ...] = ()
) -> FileFormat[None]:
    return FileFormat(
        name=name,
        extensions=(f".{name}",),
        text_extractor=partial(_extract_documents, name, parser),
        magic_bytes=magic_bytes,
    )


DOCUMENT_FORMATS = (
    _create_document_format("pdf", _extract_pdf_text, magic_bytes=(b"%PDF-",)),
    _create_document_format("docx", _extract_docx_text),
    _create_document_format("odt", _extract_odt_text),
)
