"""Proves from a run's task instances that a clear has landed.

Every Airflow gives a finished instance a new id when it is cleared, so one finished instance is proof enough. From 3.4
an instance keeps its id if it has no state, is up for retry or is running. A clear of unfinished instances alone
therefore puts a tag in its note, which Airflow stores in the same transaction as the clear.
"""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence

from sectionbot.airflow_client.models import TaskInstance
from sectionbot.sections import states


def tag_for(instances: Sequence[TaskInstance]) -> str | None:
    """Returns the tag for a clear of these instances, or None if their ids will prove it."""
    if not instances or any(each.state in states.FINISHED for each in instances):
        return None
    # An earlier clear's tag is in these notes, so the new tag differs from it although the ids are the same.
    digest = hashlib.sha256(json.dumps([(each.id, each.note) for each in instances]).encode()).hexdigest()
    return f"[clear {digest[:10]}]"


def has_landed(witnesses: Mapping[str, str | None], tag: str | None, instances: Iterable[TaskInstance]) -> bool:
    """`witnesses` maps the ids of instances in the clear to the states that they had before it."""
    kept = [each for each in instances if each.id in witnesses]
    if not kept or tag is None:
        return not kept
    # An instance that has started without the clear counts too, because sending the clear would run it twice.
    return any(tag in (each.note or "") or _has_started(each, witnesses[each.id]) for each in kept)


def _has_started(instance: TaskInstance, state_before: str | None) -> bool:
    return instance.state != state_before and instance.state in states.STARTED
