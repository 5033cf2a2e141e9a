"""Periods in which no release starts."""

from dataclasses import dataclass
from datetime import datetime, tzinfo

from pydantic import Field

from sectionbot.policies.fields import Table
from sectionbot.policies.moments import Moment, first_instant, instant_after


@dataclass(frozen=True)
class Freeze:
    """No release starts from `start` until just before `end`. Both are aware."""

    start: datetime
    end: datetime
    reason: str = ""


class DatedFreeze(Table):
    start: Moment = Field(alias="from")
    """The first frozen day, or a date and time."""
    end: Moment = Field(alias="to")
    """The last frozen day, or the date and time at which the freeze ends."""
    reason: str = ""
    """Shown to those who approve during the freeze."""

    def in_zone(self, zone: tzinfo) -> Freeze:
        return Freeze(first_instant(self.start, zone), instant_after(self.end, zone), self.reason)
