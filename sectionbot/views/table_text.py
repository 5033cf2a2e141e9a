"""Lays a table out as lines of text, for where Slack allows no table block."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from textwrap import wrap

from rich.cells import cell_len

from sectionbot.sections.tables import MAX_CELL, Row
from sectionbot.views.blocks import shorten

# Slack wraps a longer line in a dialog's code block, which would tear the columns apart.
WIDTH = 60
_GAP = "  "
_NARROWEST_TEXT = 12


def table_lines(columns: Row, rows: Sequence[Row], numeric: Sequence[bool]) -> list[str]:
    """Nothing is cut. Texts wrap, and if the columns still do not fit, each cell gets a line with its column's name."""
    head, *body = ([shorten(cell, MAX_CELL) for cell in row] for row in (columns, *rows))
    if (widths := _widths(head, body, numeric)) is None:
        return [line for row in body for line in (*_named_cells(head, row), "")][:-1]

    def lines(row: Sequence[str]) -> Iterator[str]:
        wrapped = (wrap(cell, width, break_on_hyphens=False) or [""] for cell, width in zip(row, widths, strict=True))
        for parts in zip_longest(*wrapped, fillvalue=""):
            yield _GAP.join(map(aligned, parts, widths, numeric)).rstrip()

    return [*lines(head), _GAP.join("-" * width for width in widths), *(line for row in body for line in lines(row))]


def aligned(cell: str, width: int, to_the_right: bool) -> str:
    padding = " " * (width - cell_len(cell))
    return padding + cell if to_the_right else cell + padding


def _widths(head: Sequence[str], body: Sequence[Sequence[str]], numeric: Sequence[bool]) -> list[int] | None:
    """Narrows the widest columns until all fit. A figure is never wrapped."""
    room = WIDTH - len(_GAP) * (len(head) - 1)
    cells = [max([1, *(cell_len(row[place]) for row in body)]) for place in range(len(head))]
    widths = [max(cell_len(name), width) for name, width in zip(head, cells, strict=True)]
    least = [
        max(min(whole, _NARROWEST_TEXT), width if is_numeric else 0)
        for whole, width, is_numeric in zip(widths, cells, numeric, strict=True)
    ]
    for widest in range(room, 0, -1):
        narrowed = [max(min(whole, widest), width) for whole, width in zip(widths, least, strict=True)]
        if sum(narrowed) <= room:
            return narrowed
    return None


def _named_cells(head: Sequence[str], row: Sequence[str]) -> Iterator[str]:
    for name, cell in zip(head, row, strict=True):
        if cell:
            yield from wrap(f"{name}: {cell}", MAX_CELL, break_on_hyphens=False)
