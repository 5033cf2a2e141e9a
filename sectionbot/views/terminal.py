"""Prepares text for a terminal."""

import unicodedata
from collections.abc import Sequence

from rich.cells import cell_len

from sectionbot.views.table_text import aligned

_REORDERING = "\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069"


def printable(text: str) -> str:
    """Keeps text from Airflow or a person from moving the cursor, forging a line or reversing one."""
    return "".join(
        ascii(each)[1:-1] if unicodedata.category(each) in ("Cc", "Cs", "Zl", "Zp") or each in _REORDERING else each
        for each in text
    )


def table(rows: Sequence[Sequence[str]], to_the_right: Sequence[bool] = ()) -> str:
    """Aligns the columns. Each row is one line and nothing is cut, so that ids can be copied and searched for."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    sides = to_the_right or [False] * len(widths)
    return "\n".join("  ".join(map(aligned, row, widths, sides)).rstrip() for row in cells)
