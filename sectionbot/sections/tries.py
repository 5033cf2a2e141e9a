"""Says whether a release covers one try of a task. Tasks load this module, so it uses no other library.

A release lists how many tries each instance had used before its clear. It covers the next try, and Airflow's own
retries of it. A clear sets `max_tries` to the tries used so far plus the task's `retries`, so any later clear shows.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta

from sectionbot.sections.release_record import Release

CLEAR_FOLLOWS_WITHIN = timedelta(hours=1)


@dataclass(frozen=True)
class Try:
    task_id: str
    map_index: int
    loop_pass: int
    number: int
    max_tries: int
    retries: int
    created_at: datetime
    """Airflow gave the instance its present id at this time. A clear renews the id of a finished instance."""

    @property
    def name(self) -> str:
        return instance_name(self.task_id, self.map_index, self.loop_pass)

    @property
    def is_plain(self) -> bool:
        """The instances of mapped and looped tasks come into being while a run goes on."""
        return self.map_index < 0 and not self.loop_pass


def instance_name(task_id: str, map_index: int, loop_pass: int) -> str:
    return task_id + (f"[{map_index}]" if map_index >= 0 else "") + (f"@{loop_pass}" if loop_pass else "")


def covers(release: Release, attempt: Try) -> bool:
    if (used := _used(release, attempt)) is None:
        return False
    if attempt.number > used + 1:
        return attempt.max_tries - attempt.retries <= used
    if not attempt.is_plain or release.issued_at is None:
        return True
    # An instance that is deleted comes back with no tries, so a first try must also stem from the release's clear.
    is_ours = release.permit is not None or attempt.created_at <= release.issued_at + CLEAR_FOLLOWS_WITHIN
    return attempt.number > used and is_ours


def _used(release: Release, attempt: Try) -> int | None:
    """Returns the tries that the instance had used when the release was given, or None if it is not meant."""
    if attempt.name in release.tries:
        return release.tries[attempt.name]
    if attempt.task_id not in release.tasks:
        return None
    if attempt.is_plain:
        return 0 if release.issued_at is None else None  # The records of version 0.1.0 list no tries.
    if attempt.map_index >= release.widths.get(attempt.task_id, attempt.map_index + 1):
        return None
    # When a mapped task expands, its first index takes over the instance that stood for all of them.
    unexpanded = instance_name(attempt.task_id, -1, attempt.loop_pass)
    return release.tries.get(unexpanded, 0) if attempt.map_index == 0 else 0
