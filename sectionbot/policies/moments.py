"""Dates, times and time zones as people type them."""

import re
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from difflib import get_close_matches
from functools import cache
from typing import Annotated
from zoneinfo import available_timezones

from pydantic import AfterValidator, PlainSerializer, PlainValidator


def parse_moment(typed: object) -> datetime | date:
    """Reads an ISO date, or a date and time with or without an offset. Raises ValueError."""
    text = re.sub(r"(?<=[ T])(?=\d:\d\d(?::\d\d)?$)", "0", str(typed).strip())
    try:
        moment = date.fromisoformat(text) if len(text) <= len("2026-12-24") else datetime.fromisoformat(text)
    except ValueError:
        raise ValueError(f"{str(typed)!r} is not a date such as 2026-12-24 or 2026-12-24 18:00") from None
    if not 1970 <= moment.year <= 9000:
        raise ValueError(f"{text!r} is not between the years 1970 and 9000")
    return moment


def first_instant(moment: datetime | date, zone: tzinfo) -> datetime:
    return min(_readings(moment if isinstance(moment, datetime) else datetime.combine(moment, time()), zone))


def instant_after(moment: datetime | date, zone: tzinfo) -> datetime:
    """Returns the end of a period that runs to `moment`. A date includes its whole day."""
    if isinstance(moment, datetime):
        return max(_readings(moment, zone))
    return max(_readings(datetime.combine(moment + timedelta(days=1), time()), zone))


def _readings(moment: datetime, zone: tzinfo) -> list[datetime]:
    """A wall-clock time has two readings when the clocks change. A freeze takes those that make it longest."""
    return [moment.replace(tzinfo=moment.tzinfo or zone, fold=fold).astimezone(UTC) for fold in (0, 1)]


@cache
def _zone_names() -> dict[str, str]:
    # "localtime" would make a policy mean different things on different hosts.
    return {name.lower(): name for name in available_timezones() - {"localtime"}}


def normalise_zone(typed: str) -> str:
    key = typed.strip().lower().replace(" ", "_")
    if key in _zone_names():
        return _zone_names()[key]
    close = [name for name in _zone_names() if name.endswith(f"/{key}")] or get_close_matches(key, _zone_names(), 1)
    example = _zone_names()[close[0]] if close else "Europe/Berlin"
    raise ValueError(f'{typed!r} is not the name of a time zone, such as "{example}"')


ZoneName = Annotated[str, AfterValidator(normalise_zone)]
Moment = Annotated[datetime | date, PlainValidator(parse_moment, json_schema_input_type=str), PlainSerializer(str)]
