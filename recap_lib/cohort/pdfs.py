"""A PDF report's text: its text layer, or OCR on this machine where a page has none."""

import shutil
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from recap_lib.core import limits
from recap_lib.core.files import read_bytes

MIN_TEXT_CHARACTERS = 100  # a scan may still carry a stamp or a page number as text
OCR_DPI, OCR_SIDE_PX, OCR_SECONDS = 300, 5000, 120
INSTALL_OCR = "install Tesseract, and `pip install pytesseract`"


@dataclass(frozen=True)
class Document:
    text: str
    note: str = ""  # a warning for the user


def has_ocr() -> bool:
    return bool(find_spec("pytesseract") and shutil.which("tesseract"))


def read_pdf(path: Path) -> Document:
    import pypdfium2

    try:
        with pypdfium2.PdfDocument(read_bytes(path)) as pdf:
            what = f"{path} has too many pages"
            limits.check(len(pdf), limits.PDF_PAGES, what, "Give each report a file of its own.")
            pages = [_page(page) for page in pdf]
    except RuntimeError as error:  # PDFium's errors, and Tesseract's
        return Document("", f"cannot be read ({error}). Save it again, without a password.")
    text = "\n".join(page_text for page_text, _ in pages)
    if not (scans := sum(scanned for _, scanned in pages)):
        return Document(text, "" if text.strip() else "holds no text.")
    note = f"is a scan without a text layer ({scans} of {len(pages)} pages)"
    return Document(
        text, f"{note}, read by OCR." if has_ocr() else f"{note}. To read it, {INSTALL_OCR}."
    )


def _page(page: Any) -> tuple[str, bool]:
    """Its text, and whether it is a scan."""
    from pypdfium2.raw import FPDF_PAGEOBJ_IMAGE

    text = page.get_textpage().get_text_range()
    # PDFium marks a hyphen that only broke a line.
    text = text.replace("\r\n", "\n").replace("\ufffe", "").replace("\x02", "")
    boxes = (picture.get_bounds() for picture in page.get_objects([FPDF_PAGEOBJ_IMAGE]))
    width, height = page.get_size()
    image_area = sum((right - left) * (top - bottom) for left, bottom, right, top in boxes)
    if (
        len(text.strip()) >= MIN_TEXT_CHARACTERS
        or not image_area
        or (text.strip() and image_area < width * height / 2)
    ):
        return text, False
    if has_ocr():
        import pytesseract

        image = page.render(min(OCR_DPI / 72, OCR_SIDE_PX / max(width, height)), grayscale=True)
        text = pytesseract.image_to_string(image.to_pil(), timeout=OCR_SECONDS)
    return text, True
