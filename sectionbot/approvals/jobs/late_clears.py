"""Noticing a clear that lands after the bot has stopped waiting for it. Airflow has no way to refuse one."""

from collections.abc import Iterable

from sectionbot.airflow_client.models import TaskInstance
from sectionbot.sections.clearing import Clearing
from sectionbot.sections.instances import Instance
from sectionbot.sections.snapshot import RunSnapshot
from sectionbot.store.states import Job
from sectionbot.store.tables import Intent, Offer

UNCONFIRMED = "Airflow never confirmed the clear, and the marker was cleared meanwhile. The section may not have run."


def is_in_doubt(intent: Intent, offer: Offer, snapshot: RunSnapshot) -> bool:
    """Whoever cleared the marker may have cleared its section too, so new ids there do not show that our clear landed.

    Were it still to come, it would run the section again on the release of the marker's next offer.
    """
    return intent.job is not Job.AGAIN and snapshot.manifest(offer.address, offer.manifest_id) is None


def write_off(offer: Offer, clearing: Clearing, instances: Iterable[TaskInstance]) -> None:
    """From now on, count the tries of the instances that the unanswered clear names."""
    keys = set(clearing.keys)
    tries = {each.key: each.try_number for each in instances if each.key in keys}
    offer.expected_tries = tuple((dict(offer.expected_tries) | tries).items())


def expect_one_more_try(offer: Offer, clearing: Clearing) -> None:
    keys = set(clearing.keys)
    offer.expected_tries = tuple((key, tries + (key in keys)) for key, tries in offer.expected_tries)


def cleared_late(offer: Offer, instances: Iterable[TaskInstance]) -> list[Instance]:
    """The instances that have started more often than the known clears explain. Each start is returned once."""
    expected = dict(offer.expected_tries)
    late = [each for each in instances if each.try_number > expected.get(each.key, each.try_number)]
    if late:
        offer.expected_tries = tuple((expected | {each.key: each.try_number for each in late}).items())
    return [Instance.of(each) for each in late]
