"""Renders one printable HTML page for a period while it reads the log."""

from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Collection
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import takewhile

from jinja2 import Environment, PackageLoader, StrictUndefined

from sectionbot.audit.entry import Entry, Event
from sectionbot.audit.reading import Filters, Logged, entries_of_offers, entry_batches
from sectionbot.audit.verify import verify
from sectionbot.store.database import Database

_GRAVE = (Event.OVERRIDE, Event.IRREGULARITY)
_SETBACKS = (Event.OUTCOME, Event.STOP, Event.RETRY, Event.REJECTION, Event.REFUSAL, Event.OFFER_AGAIN)
_RULE_CHANGES = (Event.POLICY_CHANGE, Event.FREEZE, Event.UNFREEZE)
_SEQUELS = (Event.APPROVAL, Event.RELEASE, Event.OVERRIDE, Event.REVIEW, Event.RETRY, Event.STOP, Event.OUTCOME)
_PIECES_PER_CHUNK = 1000


@dataclass(frozen=True)
class Line:
    """A line shows an entry and what became of its offer, within the period or after it."""

    number: int
    entry: Entry
    earlier: list[Entry]
    later: list[Entry]

    @property
    def review(self) -> Entry | None:
        return next((entry for entry in self.later if entry.event is Event.REVIEW), None)

    @property
    def votes(self) -> list[Entry]:
        """Returns the last vote of each of a release's approvers, without withdrawn and voided votes."""
        cast = (entry for entry in self.earlier if entry.event in (Event.APPROVAL, Event.OVERRIDE))
        last = {entry.person.id: entry for entry in cast if entry.person}
        return [last[approver.id] for approver in self.entry.approvers if approver.id in last]

    @property
    def steps(self) -> list[Entry]:
        """Returns the outcomes, retries and stops of this release."""
        own = takewhile(lambda entry: entry.event is not Event.RELEASE, self.later)
        return [entry for entry in own if entry.event in (Event.OUTCOME, Event.RETRY, Event.STOP)]


async def render_report(database: Database, filters: Filters) -> AsyncIterator[str]:
    verification = await verify(database)
    # Every pass stops at the same entry, so that counts and tables agree while the bot goes on writing.
    through = verification.last_number
    counts: Counter[Event] = Counter()
    async for batch in entry_batches(database, filters, through=through):
        counts.update(logged.entry.event for logged in batch)

    async def entries(selected: Filters, events: Collection[Event]) -> AsyncIterator[Logged]:
        async for batch in entry_batches(database, selected, events, through=through):
            for logged in batch:
                if logged.entry.event is not Event.OUTCOME or logged.entry.outcome != "succeeded":
                    yield logged

    async def lines(events: Collection[Event]) -> AsyncIterator[Line]:
        async for batch in entry_batches(database, filters, events, through=through):
            for line in await _with_later_entries(database, batch, through):
                yield line

    environment = Environment(
        loader=PackageLoader("sectionbot.audit", "."),
        autoescape=True,
        enable_async=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pieces = environment.get_template("report.html").generate_async(
        filters=filters,
        written_at=datetime.now(UTC),
        verification=verification,
        counts={event: counts[event] for event in Event if counts[event]},
        grave=lines(_GRAVE),
        setbacks=entries(filters, _SETBACKS),
        releases=lines([Event.RELEASE]),
        # These entries name no single Dag, but they affect every release of the period.
        rule_changes=entries(Filters(filters.since, filters.before), _RULE_CHANGES),
    )
    chunk: list[str] = []
    async for piece in pieces:
        chunk.append(piece)
        if len(chunk) == _PIECES_PER_CHUNK:
            yield "".join(chunk)
            chunk.clear()
    yield "".join(chunk)


async def _with_later_entries(database: Database, batch: list[Logged], through: int) -> list[Line]:
    by_offer: defaultdict[str | None, list[Logged]] = defaultdict(list)
    offer_ids = {logged.entry.offer_id for logged in batch if logged.entry.offer_id}
    for logged in await entries_of_offers(database, offer_ids, _SEQUELS):
        by_offer[logged.entry.offer_id].append(logged)
    return [
        Line(
            number,
            entry,
            earlier=[other.entry for other in by_offer[entry.offer_id] if other.number < number],
            later=[other.entry for other in by_offer[entry.offer_id] if number < other.number <= through],
        )
        for number, _, _, entry in batch
    ]
