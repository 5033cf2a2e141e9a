"""Reads a marker's tables. They have their own XCom, so that the many readings of a run do not carry them."""

from sectionbot.airflow_client.client import AirflowClient
from sectionbot.sections.address import MarkerAddress
from sectionbot.sections.manifest import TABLES_KEY, Manifest
from sectionbot.sections.marker_xcoms import read_record
from sectionbot.sections.record_fields import ManifestError
from sectionbot.sections.tables import Table, tables_from_json


async def read_tables(client: AirflowClient, address: MarkerAddress, manifest: Manifest) -> dict[str, Table]:
    """Raises ManifestError unless they are exactly the tables that the manifest names."""
    if not manifest.table_hashes:
        return {}
    tables = tables_from_json(await read_record(client, address, TABLES_KEY))
    if {name: table.sha256 for name, table in tables.items()} != manifest.table_hashes:
        raise ManifestError("The marker's tables are not those of its manifest: their XCom was changed.")
    return tables
