"""Releases a section, and locks it again."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from sectionbot.airflow_client.client import AirflowClient
from sectionbot.airflow_client.errors import Conflict
from sectionbot.airflow_client.models import ClearedInstance
from sectionbot.errors import SectionbotError
from sectionbot.sections.address import MarkerAddress
from sectionbot.sections.clearing import send_clear
from sectionbot.sections.manifest import MANIFEST_KEY, RELEASE_KEY, SKIP_KEY, Manifest, ManifestError, Release
from sectionbot.sections.obstacles import AlreadyReleased, MarkerExecutedAgain, Obstacle
from sectionbot.sections.preview import Preview


class UnlockRefused(SectionbotError):
    """The offer changed between the preview and the unlock, so the caller must not clear."""

    def __init__(self, obstacle: Obstacle) -> None:
        held = isinstance(obstacle, AlreadyReleased)
        super().__init__("Somebody else has released the section." if held else "The marker has executed again.")
        self.obstacle = obstacle


async def unlock_and_clear(
    client: AirflowClient,
    address: MarkerAddress,
    manifest_id: str,
    preview: Preview,
    owner: str,
    *,
    note: str,
    protect_running: bool,
    before_clear: Callable[[], Awaitable[None]],
) -> list[ClearedInstance]:
    """Makes the three writes of a release. `before_clear` runs once the section is unlocked, and may raise to stop."""
    await unlock(client, address, manifest_id, preview, owner)
    await before_clear()
    return await send_clear(client, preview.clearing, protect_running=protect_running, note=note)


async def unlock(client: AirflowClient, address: MarkerAddress, manifest_id: str, preview: Preview, owner: str) -> None:
    """Writes the release record and deletes the skip record. The same owner may repeat it."""
    release = _record(manifest_id, preview, owner)
    try:
        await _create(client, address, release)
    except Conflict:
        await _replace_if_stale(client, address, release)
    # Airflow can answer "created" to two callers at once, so look at whose record it kept.
    _, kept = await asyncio.gather(_delete(client, address, SKIP_KEY), read_release(client, address))
    if kept is None or kept.manifest_id != manifest_id:
        raise UnlockRefused(MarkerExecutedAgain())
    if kept.owner != owner:
        raise UnlockRefused(AlreadyReleased(kept.owner))


async def lock(client: AirflowClient, address: MarkerAddress) -> None:
    """Deletes the release record, so the guard lets no further task start. It is safe to repeat."""
    await _delete(client, address, RELEASE_KEY)


async def read_release(client: AirflowClient, address: MarkerAddress) -> Release | None:
    """A record that cannot be read unlocks nothing, so it counts as none."""
    try:
        return Release.from_json(await read_record(client, address, RELEASE_KEY))
    except ManifestError:
        return None


async def read_record(client: AirflowClient, address: MarkerAddress, key: str) -> Any | None:
    return await client.xcom(address.dag_id, address.run_id, address.task_id, key, address.map_index)


def _record(manifest_id: str, preview: Preview, owner: str) -> Release:
    clearing, admitted = preview.clearing, set(preview.admitted)
    if not clearing.instances:
        return Release(manifest_id, preview.admitted, owner)
    # Other releases may clear the setups and teardowns, so a task of the section is the better witness.
    witness = min(clearing.witnesses, key=lambda instance: instance.task_id not in admitted)
    return Release(manifest_id, preview.admitted, owner, witness.id, clearing.unfinished.get(witness.id), clearing.tag)


async def _replace_if_stale(client: AirflowClient, address: MarkerAddress, release: Release) -> None:
    """A late write can leave the release of an earlier manifest on a marker that has executed again."""
    held = await read_release(client, address)
    if held and held.manifest_id == release.manifest_id:
        return
    if Manifest.from_json(await read_record(client, address, MANIFEST_KEY)).id != release.manifest_id:
        raise UnlockRefused(MarkerExecutedAgain())
    await lock(client, address)
    await _create(client, address, release)


async def _create(client: AirflowClient, address: MarkerAddress, release: Release) -> None:
    await client.create_xcom(
        address.dag_id, address.run_id, address.task_id, RELEASE_KEY, release.to_json(), address.map_index
    )


async def _delete(client: AirflowClient, address: MarkerAddress, key: str) -> None:
    await client.delete_xcom(address.dag_id, address.run_id, address.task_id, key, address.map_index)
