"""Lets either the bot or the plugin unlock a section, never both at once.

Creating an XCom is no lock, because two callers can both succeed. So each side first writes a claim under a key of its
own, and then looks for the other's. Whichever looks second finds a claim and gives way.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime, timedelta

from sectionbot.airflow_client.client import AirflowClient
from sectionbot.airflow_client.errors import Conflict
from sectionbot.sections.address import MarkerAddress
from sectionbot.sections.marker_xcoms import delete_record, read_record, replace_record
from sectionbot.sections.release_record import BY_AIRFLOW_USER

BOT_KEY = "sectionbot_claim_bot"
PLUGIN_KEY = "sectionbot_claim_plugin"
# A side that crashes leaves its claim behind.
CLAIM_LASTS = timedelta(minutes=10)


@asynccontextmanager
async def claim(client: AirflowClient, address: MarkerAddress, owner: str) -> AsyncIterator[None]:
    """Raises Conflict while the other side holds a claim. Each side must see to it that it has one caller at a time."""
    in_airflow = owner.startswith(BY_AIRFLOW_USER)
    own, other = (PLUGIN_KEY, BOT_KEY) if in_airflow else (BOT_KEY, PLUGIN_KEY)
    now = datetime.now(UTC) + client.clock_offset
    try:
        await replace_record(client, address, own, {"at": now.isoformat()})
        if _is_held(await read_record(client, address, other), now):
            raise Conflict(f"This section is being released {'from Slack' if in_airflow else 'in Airflow'}.")
        yield
    finally:
        await delete_record(client, address, own)


def _is_held(record: object, now: datetime) -> bool:
    with suppress(KeyError, TypeError, ValueError):
        return isinstance(record, dict) and abs(now - datetime.fromisoformat(record["at"])) < CLAIM_LASTS
    return False
