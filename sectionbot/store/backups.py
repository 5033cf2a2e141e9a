"""A consistent copy of a SQLite database that is in use."""

import sqlite3
from contextlib import closing
from pathlib import Path

from sqlalchemy import make_url

from sectionbot.errors import SectionbotError


class BackupFailed(SectionbotError):
    pass


def back_up(url: str, file: Path) -> None:
    if not url.startswith("sqlite"):
        raise BackupFailed("This command copies SQLite only. Back PostgreSQL up with pg_dump.")
    source = Path(str(make_url(url).database)).absolute()
    try:
        with closing(sqlite3.connect(f"{source.as_uri()}?mode=rw", uri=True)) as connection:
            connection.execute("VACUUM INTO ?", (str(file),))
    except sqlite3.Error as error:
        raise BackupFailed(f"Cannot copy {source} to {file}: {error}.") from error
