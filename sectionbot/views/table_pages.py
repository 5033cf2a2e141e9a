"""Pages through an offer's tables, and then through its changed figures, inside any dialog."""

from collections.abc import Iterator
from math import ceil
from typing import NamedTuple

from sectionbot.approvals.search.figures import Figures
from sectionbot.sections.tables import Table
from sectionbot.store.tables import Offer
from sectionbot.views import ids
from sectionbot.views.blocks import Block, actions, button, escape, modal, option, plain, preformatted, section, shorten
from sectionbot.views.figures import CHANGES_ON_A_CARD, change_blocks, changes_table, lost_tables
from sectionbot.views.inputs import MOST_OPTIONS
from sectionbot.views.offer import AirflowLinks, heading
from sectionbot.views.table_text import table_lines

ROWS_A_PAGE = 20
# A page of long texts has fewer rows, so that the dialog stays within Slack's 100 blocks.
CHARACTERS_A_PAGE = 5000
CHANGES = "Changes"
_MARK = "table page"
_SENT_AGAIN = ("type", "title", "submit", "close", "callback_id", "private_metadata")


class _Page(NamedTuple):
    place: ids.TablePlace
    name: str
    table: Table
    end: int

    @property
    def rows(self) -> str:
        return f"rows {self.place.row + 1:,} to {self.end:,}" if self.end else "no rows"


def dialog_figures(offer: Offer, figures: Figures, links: AirflowLinks) -> list[Block]:
    """A few changes of plain details need no pages."""
    many = figures.comparison is not None and len(figures.comparison.changes) > CHANGES_ON_A_CARD
    pages = page_blocks(figures, ids.TablePlace(offer_id=offer.id)) if figures.tables or many else []
    return [*lost_tables(offer, figures), *change_blocks(offer, figures, links), *pages]


def table_dialog(offer: Offer, figures: Figures, place: ids.TablePlace, links: AirflowLinks) -> Block:
    head = [section(heading(offer, links)), *lost_tables(offer, figures)]
    return modal("Figures", [*head, *page_blocks(figures, place)])


def with_page(view: Block, figures: Figures, place: ids.TablePlace) -> Block | None:
    """Puts another page into an open dialog. Its other blocks stay, and with them what the person has entered.

    Returns None if the dialog shows no page.
    """
    marked = [at for at, block in enumerate(view["blocks"]) if block.get("block_id", "").startswith(_MARK)]
    if not marked:
        return None
    blocks = [*view["blocks"][: marked[0]], *page_blocks(figures, place), *view["blocks"][marked[-1] + 1 :]]
    return {**{key: view[key] for key in _SENT_AGAIN if view.get(key)}, "blocks": blocks}


def page_blocks(figures: Figures, place: ids.TablePlace) -> list[Block]:
    if not (pages := list(_pages(figures, place.offer_id))):
        return []
    number = max(at for at, page in enumerate(pages) if at == 0 or page.place.order <= place.order)
    page, table = pages[number], pages[number].table
    lines = table_lines(table.columns, table.rows[page.place.row : page.end], table.numeric)
    total = f" of {len(table.rows):,}" if table.rows else ""
    caption = section(f"*{escape(page.name, 100) or '–'}* · {page.rows}{total}")
    blocks = [caption, *preformatted(lines), *actions(_turns(pages, number))]
    # New ids make Slack forget what was picked in the menu of the page before.
    return [{**block, "block_id": f"{_MARK} {number} {at}"} for at, block in enumerate(blocks)]


def _pages(figures: Figures, offer_id: str) -> Iterator[_Page]:
    changes = changes_table(figures)
    for number, (name, table) in enumerate([*figures.tables.items(), *([(CHANGES, changes)] if changes else [])]):
        head, starts, used = sum(map(len, table.columns)), [0], 0
        for at, row in enumerate(table.rows):
            size = head + sum(map(len, row))
            if at > starts[-1] and (at - starts[-1] == ROWS_A_PAGE or used + size > CHARACTERS_A_PAGE):
                starts.append(at)
                used = 0
            used += size
        for start, end in zip(starts, [*starts[1:], len(table.rows)], strict=True):
            yield _Page(ids.TablePlace(offer_id=offer_id, table=number, row=start), name, table, end)


def _turns(pages: list[_Page], number: int) -> Iterator[Block]:
    if number:
        yield button("Previous rows", ids.PREVIOUS_ROWS, pages[number - 1].place.packed)
    if number + 1 < len(pages):
        following = pages[number + 1]
        label = "Next rows" if following.place.row else f"Next: {shorten(following.name, 40)}"
        yield button(label, ids.NEXT_ROWS, following.place.packed)
    if len(pages) > 2:
        options = [option(f"{shorten(each.name, 45)}, {each.rows}", each.place.packed) for each in _in_the_menu(pages)]
        yield {
            "type": "static_select",
            "action_id": ids.GO_TO_ROWS,
            "placeholder": plain("Go to", 75),
            "options": options,
        }


def _in_the_menu(pages: list[_Page]) -> list[_Page]:
    """Slack's menu may be too short for all pages. It always has each table's start, and its end, where totals are."""
    ends = {at for at, page in enumerate(pages) if page.place.row == 0 or page.end == len(page.table.rows)}
    step = 1 if len(pages) <= MOST_OPTIONS else ceil(len(pages) / (MOST_OPTIONS - len(ends)))
    return [page for at, page in enumerate(pages) if at in ends or at % step == 0]
