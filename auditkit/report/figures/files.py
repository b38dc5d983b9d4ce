"""Turns a figure's SVG into the files that a journal takes: a vector PDF, and from that a PNG."""

import struct
import threading
import zlib
from typing import Any

import numpy as np

from auditkit.report.fonts import typst_fonts

PNG_DPI, EMBEDDED_DPI = 600, 300
_PAGE = b"""#set document(date: none)
#set page(width: auto, height: auto, margin: 0pt, fill: none)
#image(bytes(sys.inputs.svg), format: "svg", width: float(sys.inputs.width) * 1pt)"""
_ROWS_AT_ONCE = 512
_PDFIUM = threading.Lock()
"""PDFium serves one thread at a time."""


def pdf_of(svg: str) -> bytes:
    """One page of the figure's size, with its fonts embedded."""
    return _compiled(svg, format="pdf", pdf_tags=False)


def picture_of(svg: str) -> bytes:
    """A PNG with a clear background, to stand inside a vector drawing."""
    return _compiled(svg, format="png", ppi=EMBEDDED_DPI)


def png_of(pdf: bytes) -> bytes:
    """The page on white. At this size, Typst's own PNG takes nearly three times as long."""
    import pypdfium2

    with _PDFIUM, pypdfium2.PdfDocument(pdf) as document:
        bitmap = document[0].render(scale=PNG_DPI / 72, rev_byteorder=True)
        pixels = bitmap.to_numpy()  # in Python's memory, so they outlive the bitmap
        bitmap.close()
    return _encoded(pixels)


def _compiled(svg: str, **options: Any) -> bytes:
    import typst

    inputs = {"svg": svg, "width": svg.partition('width="')[2].partition("pt")[0]}
    with typst_fonts(svg) as fonts:
        made = typst.compile(_PAGE, font_paths=fonts, sys_inputs=inputs, **options)
    assert isinstance(made, bytes)
    return made


def _encoded(pixels: np.ndarray) -> bytes:
    """An RGB PNG (https://www.w3.org/TR/png/) that stores each row's change from the one above.

    Pillow tries every filter on every row, which takes three times as long for the same size.
    """
    height, width, _ = pixels.shape
    rows, packer, packed = pixels.reshape(height, -1), zlib.compressobj(1), []
    above = np.zeros_like(rows[0])
    for start in range(0, height, _ROWS_AT_ONCE):
        part = rows[start : start + _ROWS_AT_ONCE]
        filtered = np.empty((len(part), 1 + 3 * width), np.uint8)
        filtered[:, 0] = 2  # the filter "Up"
        np.subtract(part[0], above, out=filtered[0, 1:])
        np.subtract(part[1:], part[:-1], out=filtered[1:, 1:])
        packed.append(packer.compress(filtered.data))
        above = part[-1]
    per_metre = round(PNG_DPI / 0.0254)
    chunks = (
        b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0),
        b"pHYs" + struct.pack(">IIB", per_metre, per_metre, 1),
        b"".join([b"IDAT", *packed, packer.flush()]),
        b"IEND",
    )
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in chunks
    )
