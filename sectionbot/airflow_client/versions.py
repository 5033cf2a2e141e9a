"""Tells whether an Airflow is newer than the ones that sectionbot is tested with."""

import re

NEWEST_TESTED = (3, 4)


def untested_notice(version: str) -> str | None:
    """Returns a sentence if `version` is of a newer minor release. Those have changed how a clear works before."""
    if tuple(map(int, re.findall(r"\d+", version)[:2])) <= NEWEST_TESTED:
        return None
    major, minor = NEWEST_TESTED
    return f"Airflow {version} is newer than {major}.{minor}, the newest that this sectionbot was tested with."
