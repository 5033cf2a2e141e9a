"""Shows the start of an offer's first table on its card, and says which figures have changed."""

import json
from collections.abc import Iterator
from dataclasses import replace

from sectionbot.approvals.search.figures import Figures
from sectionbot.sections.figure_changes import FigureChange
from sectionbot.sections.tables import Row, Table
from sectionbot.store.tables import Offer
from sectionbot.text import listed
from sectionbot.views import ids
from sectionbot.views.blocks import Block, button, context, counted, escape, preformatted, section, shorten
from sectionbot.views.offer import AirflowLinks
from sectionbot.views.table_text import table_lines

ROWS_ON_A_CARD = 10
CHANGES_ON_A_CARD = 5
# The figures take at most this many characters of a card, so that the other details keep some room.
MOST_ROOM = 5000
LOST = ":warning: The audit log has lost this offer's tables, so they cannot be shown and nothing more can start."
_LONGEST_CELL = 80


def card_figures(offer: Offer, figures: Figures, links: AirflowLinks, room: int) -> list[Block]:
    """Shows as many rows as fit in `room` characters. Slack allows one table in a message."""
    changes = change_blocks(offer, figures, links, with_button=True)
    if not figures.tables:
        return [*lost_tables(offer, figures), *changes]
    first, *others = figures.tables.items()
    captions = [_caption(offer, place, name, table, 0) for place, (name, table) in enumerate(others, 1)]
    for count in range(min(ROWS_ON_A_CARD, len(first[1].rows)), 0, -1):
        start = replace(first[1], rows=first[1].rows[:count])
        blocks = [_caption(offer, 0, *first, count), _table_block(start), *captions, *changes]
        if len(json.dumps(blocks)) <= min(room, MOST_ROOM):
            return blocks
    return [_caption(offer, 0, *first, 0), *captions, *changes]


def change_blocks(offer: Offer, figures: Figures, links: AirflowLinks, *, with_button: bool = False) -> list[Block]:
    if (comparison := figures.comparison) is None:
        return []
    changes = comparison.changes
    earlier = "this run's earlier offer" if comparison.run_id == offer.run_id else links.run(offer, comparison.run_id)
    if not changes:
        return [context(f"No figure has changed since {earlier}.")]
    rows = listed(changes, lambda change: f"• {_word_change(change)}", CHANGES_ON_A_CARD, room=900, joint="\n")
    show = _show("Show changes", offer, len(figures.tables)) if with_button else None
    return [section(f"*{counted(len(changes), 'change')} since* {earlier}\n{rows}", show)]


def lost_tables(offer: Offer, figures: Figures) -> list[Block]:
    return [section(LOST)] if figures.are_lost(offer) else []


def changes_table(figures: Figures) -> Table | None:
    if not (figures.comparison and figures.comparison.changes):
        return None
    return Table(("What", "Before", "Now"), tuple(map(_change_row, figures.comparison.changes)))


def for_a_dialog(blocks: list[Block]) -> Iterator[Block]:
    """Turns a card's table block into text, because Slack refuses a dialog that has one."""
    for block in blocks:
        if block["type"] != "table":
            yield block
            continue
        columns, *rows = (tuple(cell["text"] for cell in row) for row in block["rows"])
        yield from preformatted(table_lines(columns, rows, [s["align"] == "right" for s in block["column_settings"]]))


def _caption(offer: Offer, place: int, name: str, table: Table, shown: int) -> Block:
    rows = counted(len(table.rows), "row")
    part = f"the first {shown} of {rows}" if 0 < shown < len(table.rows) else rows
    return section(f"*{escape(name, 100) or '–'}* · {part}", _show("Show table", offer, place))


def _show(label: str, offer: Offer, table: int) -> Block:
    return button(label, ids.SHOW_TABLE, ids.TablePlace(offer_id=offer.id, table=table).packed)


def _table_block(table: Table) -> Block:
    # Slack refuses an empty cell. It would reformat a cell of its number type.
    rows = [
        [{"type": "raw_text", "text": shorten(cell, _LONGEST_CELL) or " "} for cell in row]
        for row in (table.columns, *table.rows)
    ]
    settings = [{"align": "right"} if each else {"align": "left", "is_wrapped": True} for each in table.numeric]
    return {"type": "table", "rows": rows, "column_settings": settings}


def _word_change(change: FigureChange) -> str:
    what, before, now = (escape(text, 160) for text in _change_row(change))
    if change.before is None or change.after is None:
        said = "new" if change.before is None else "gone"
        content = change.after or change.before
        return f"{what}: *{said}*" + (f" ({escape(content, 160)})" if content else "")
    return f"{what}: {before} → *{now}*"


def _change_row(change: FigureChange) -> Row:
    def shown(text: str | None, other: str | None) -> str:
        return "(absent)" if text is None else text or ("(present)" if other is None else "(empty)")

    column = change.column if change.row else change.column and f"column {change.column}"
    what = " · ".join(filter(None, (change.detail, change.row, column)))
    return what, shown(change.before, change.after), shown(change.after, change.before)
