"""Holds the part of a proposal that people choose."""

import hashlib
import json
from dataclasses import dataclass, field
from datetime import datetime

from sectionbot.forms.form import Values

_HALF = 32


@dataclass(frozen=True)
class Choices:
    """Votes are bound to these, so a change voids the votes that came before it."""

    values: Values = field(default_factory=dict)
    """This is empty until somebody has filled in the form."""
    not_before: datetime | None = None

    def __bool__(self) -> bool:
        return bool(self.values or self.not_before)

    def __eq__(self, other: object) -> bool:
        """Python would take 1 and True for the same value."""
        return isinstance(other, Choices) and self.digest == other.digest

    @property
    def digest(self) -> str:
        parts = [self.values, self.not_before and self.not_before.timestamp()]
        return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:_HALF]

    def fingerprint(self, of_preview: str) -> str:
        """Returns a proposal's fingerprint. Its first half stands for the preview, and its second half for these."""
        return of_preview[:_HALF] + self.digest if self else of_preview


def is_same_preview(fingerprint: str, other: str) -> bool:
    return fingerprint[:_HALF] == other[:_HALF]
