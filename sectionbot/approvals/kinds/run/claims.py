"""Finds the task instances of a run that belong to its sections, and so to the sections' policies."""

from collections.abc import Mapping
from dataclasses import dataclass

from sectionbot.sections import states
from sectionbot.sections.address import MarkerAddress
from sectionbot.sections.clearing import Clearing
from sectionbot.sections.graph import Graph
from sectionbot.sections.instances import Position
from sectionbot.sections.reading import is_marker
from sectionbot.sections.records import address_of
from sectionbot.sections.snapshot import RunSnapshot


@dataclass(frozen=True)
class Claims:
    locked: frozenset[Position] = frozenset()
    """The markers that have made an offer, and their sections. A retry of the run never clears these."""
    owned: frozenset[Position] = frozenset()
    """These too, and the tasks that a section runs beyond its bounds. Their failures are the section's to retry."""


def claims_in(snapshot: RunSnapshot, graph: Graph, released: Mapping[MarkerAddress, Clearing]) -> Claims:
    """`released` holds what the bot has cleared for each section.

    A marker that has not succeeded claims nothing. Its guard lets no task run, and if it executes again it deletes
    any release that it had and makes a new offer.
    """
    locked: set[Position] = set()
    owned: set[Position] = set()
    for marker in (each for each in snapshot.instances if is_marker(each) and each.state == states.SUCCESS):
        address = address_of(marker)
        manifest = snapshot.offers.get(address)
        known = manifest.graph if manifest else graph
        after = known.descendants(marker.task_id)
        beyond = set(manifest.rerun if manifest else ())
        if address in released:
            beyond |= released[address].tasks_set_going(known)
        elif address in snapshot.releases:
            beyond |= after
        locked.add(marker.position)
        locked.update(
            each.position for each in snapshot.index.around(known, address, manifest.section if manifest else after)
        )
        owned.update(each.position for each in snapshot.index.around(known, address, beyond))
    return Claims(frozenset(locked), frozenset(locked | owned))
