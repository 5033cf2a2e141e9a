"""Finds the figures that differ between two offers. It compares them as written, and never reads their value."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence
from operator import itemgetter
from typing import NamedTuple

from sectionbot.sections.tables import Details, Row, Table, is_figure

_CELLS_IN_A_LABEL = 2

_Numbered = tuple[int, Row]


class FigureChange(NamedTuple):
    """A change of a whole row has no column, one of a whole column has no row, and a plain detail has neither."""

    detail: str
    row: str
    column: str
    before: str | None
    """None when the detail, row or column is new."""
    after: str | None
    """None when it is gone."""


def figure_changes(before: Details, after: Details) -> list[FigureChange]:
    """Lists the plain details first, because they are mostly totals. Only their figures count, and every cell does."""
    plain, cells = [], list[FigureChange]()
    for name in dict.fromkeys([*after.texts, *before.texts]):
        old, new = before.texts.get(name), after.texts.get(name)
        if name in before.tables and name in after.tables:
            cells += _table_changes(name, before.tables[name], after.tables[name])
        elif old != new and (
            name in before.tables or name in after.tables or any(map(is_figure, (old or "", new or "")))
        ):
            plain.append(FigureChange(name, "", "", old, new))
    return plain + cells


def _table_changes(name: str, before: Table, after: Table) -> Iterator[FigureChange]:
    if before == after:
        return
    old_places, new_places = _places(before.columns), _places(after.columns)
    yield from (FigureChange(name, "", each[0], None, "") for each in new_places if each not in old_places)
    yield from (FigureChange(name, "", each[0], "", None) for each in old_places if each not in new_places)
    if not (shared := [each for each in new_places if each in old_places]):
        return
    old, new = _only(before, [old_places[each] for each in shared]), _only(after, [new_places[each] for each in shared])
    key = _key(old, new)
    named_by = _label_columns(old, new, key)

    def label(number: int, row: Row) -> str:
        return " ".join(filter(None, (row[place] for place in named_by))) or f"row {number:,}"

    def rest(row: Row) -> str:
        cells = (each for each in enumerate(row) if each[1] and each[0] not in named_by)
        return ", ".join(f"{new.columns[place]} {cell}" for place, cell in cells)

    # Equal rows are set aside first, so that a row that only moved is no change.
    unmatched: defaultdict[Row, deque[_Numbered]] = defaultdict(deque)
    for number, row in _differing(old, new):
        unmatched[_cells(row, key) or (str(number),)].append((number, row))
    for number, row in _differing(new, old):
        if not (candidates := unmatched[_cells(row, key) or (str(number),)]):
            yield FigureChange(name, label(number, row), "", None, rest(row))
            continue
        for column, was, now in zip(new.columns, candidates.popleft()[1], row, strict=True):
            if was != now:
                yield FigureChange(name, label(number, row), column, was, now)
    for number, row in sorted((each for rows in unmatched.values() for each in rows), key=itemgetter(0)):
        yield FigureChange(name, label(number, row), "", rest(row), None)


def _places(columns: Row) -> dict[tuple[str, int], int]:
    """Columns with the same name are told apart by their order."""
    return {(name, columns[:place].count(name)): place for place, name in enumerate(columns)}


def _only(table: Table, places: Sequence[int]) -> Table:
    if list(places) == list(range(len(table.columns))):
        return table
    return Table(_cells(table.columns, places), tuple(_cells(row, places) for row in table.rows))


def _cells(row: Row, places: Sequence[int]) -> Row:
    return tuple([row[place] for place in places])


def _text_columns(old: Table, new: Table) -> list[int]:
    numeric = zip(old.numeric, new.numeric, strict=True)
    return [place for place, both in enumerate(numeric) if not any(both) and any(row[place] for row in new.rows)]


def _key(old: Table, new: Table) -> list[int]:
    """Picks the columns that name a row: of those that tell the rows apart, the ones that match the most rows.

    An account's number looks like a figure, so the first column is tried too, whatever it holds.
    """
    texts = _text_columns(old, new)
    starts = (texts, list(dict.fromkeys([0, *texts]))) if len(new.columns) > 1 else (texts,)
    best, most = texts, 0
    for places in (start[:length] for start in starts for length in range(1, len(start) + 1)):
        before, after = ({_cells(row, places) for row in table.rows} for table in (old, new))
        if (len(before), len(after)) == (len(old.rows), len(new.rows)) and len(before & after) > most:
            best, most = places, len(before & after)
        if most == min(len(old.rows), len(new.rows)):
            break
    return best


def _label_columns(old: Table, new: Table, key: list[int]) -> list[int]:
    """People know a row by its number, such as an account's, and its first text."""
    numbers = {row[0] for table in (old, new) for row in table.rows if not row[0].isalpha()} - {""}
    numbered = len(new.columns) > _CELLS_IN_A_LABEL and all(map(str.isdigit, numbers)) and new.numeric[0]
    places = dict.fromkeys([*key, *([0] if numbered else []), *_text_columns(old, new)])
    return sorted(list(places)[: max(len(key), _CELLS_IN_A_LABEL)])


def _differing(table: Table, other: Table) -> Iterator[_Numbered]:
    left = Counter(other.rows)
    for number, row in enumerate(table.rows, 1):
        if left[row]:
            left[row] -= 1
        else:
            yield number, row
