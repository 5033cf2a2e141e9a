"""Fetches the tables of the offers that a reading has just found."""

from collections.abc import Collection
from dataclasses import dataclass, field

from sectionbot.airflow_client.client import AirflowClient
from sectionbot.sections.address import MarkerAddress
from sectionbot.sections.manifest import MANIFEST_ID_KEY
from sectionbot.sections.marker_xcoms import read_record
from sectionbot.sections.overlap import overlap
from sectionbot.sections.record_fields import ManifestError
from sectionbot.sections.snapshot import RunSnapshot
from sectionbot.sections.table_reading import read_tables
from sectionbot.sections.tables import Table


@dataclass
class NewTables:
    """A marker whose tables could not be read makes no offer, because nobody could see what they approve."""

    found: dict[MarkerAddress, dict[str, Table]] = field(default_factory=dict)
    unreadable: dict[MarkerAddress, str] = field(default_factory=dict)


async def read_new_tables(client: AirflowClient, snapshot: RunSnapshot, new: Collection[MarkerAddress]) -> NewTables:
    result = NewTables()

    async def read(address: MarkerAddress) -> None:
        manifest = snapshot.offers[address]
        try:
            result.found[address] = await read_tables(client, address, manifest)
        except ManifestError as error:
            # A marker that has begun to execute again is no fault. A later reading finds its next offer.
            if await read_record(client, address, MANIFEST_ID_KEY) == manifest.id:
                result.unreadable[address] = str(error)

    await overlap(read, new)
    return result
