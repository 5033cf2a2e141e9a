"""Holds the part of a proposal that people choose."""

import hashlib
import json
from dataclasses import dataclass, field
from datetime import datetime

from sectionbot.forms.form import Values


@dataclass(frozen=True)
class Choices:
    """Votes are bound to these, so a change voids the votes that came before it."""

    values: Values = field(default_factory=dict)
    """This is empty until somebody has filled in the form."""
    options: tuple[str, ...] = ()
    """The answer to a request that has options."""
    not_before: datetime | None = None

    def __bool__(self) -> bool:
        return bool(self.values or self.options or self.not_before)

    @property
    def digest(self) -> str:
        """Compare choices by this, because Python takes 1 and True for the same value."""
        parts = [self.values, self.options, self.not_before and self.not_before.timestamp()]
        return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]
