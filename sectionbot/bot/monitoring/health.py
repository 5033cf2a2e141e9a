"""Records which parts of the bot are failing, and since when."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

from sectionbot.errors import SectionbotError
from sectionbot.store.database import DatabaseUnavailable

DATABASE = "the database"
LONGEST_STEP = timedelta(minutes=15)


@dataclass(frozen=True)
class Trouble:
    since: datetime
    message: str
    about: str
    """Troubles with the same `about` share one alert, because many parts fail when one Airflow is down."""


class Health:
    def __init__(self) -> None:
        self.troubles: dict[str, Trouble] = {}
        self.bugs = 0
        self.led_last = False
        """This process leads, or did so until it lost the database."""
        self.steps_since: dict[str, datetime] = {}
        self.polled_at: dict[str, Callable[[], datetime]] = {}

    def failed(self, part: str, error: Exception, about: str | None = None) -> None:
        expected = isinstance(error, SectionbotError)
        self.bugs += not expected
        if isinstance(error, DatabaseUnavailable):
            part = about = DATABASE
        # Only our own messages are known to hold no secret.
        message = str(error) if expected else f"An unexpected {type(error).__name__}; the bot's log has the details."
        first = Trouble(datetime.now(UTC), message, about or part)
        self.troubles[part] = replace(self.troubles.get(part, first), message=message)

    def worked(self, part: str) -> None:
        self.troubles.pop(part, None)

    def stuck(self) -> list[str]:
        """Names the loops whose current step has lasted longer than any timeout allows."""
        return [name for name, since in self.steps_since.items() if datetime.now(UTC) - since > LONGEST_STEP]
