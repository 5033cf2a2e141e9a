"""What an offer to trigger a Dag keeps beyond the columns that all offers have."""

from pydantic import BaseModel

from sectionbot.policies.people import Person
from sectionbot.store.tables import Offer


class TriggerFacts(BaseModel):
    requester: Person
    reason: str | None = None
    """This is kept only if the requester has no vote to carry it."""

    @classmethod
    def of(cls, offer: Offer) -> "TriggerFacts":
        return cls.model_validate(offer.facts)
