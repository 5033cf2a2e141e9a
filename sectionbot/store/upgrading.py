"""Running the migrations."""

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import Connection

from sectionbot.errors import SectionbotError
from sectionbot.store.schema import MIGRATIONS


class DatabaseTooNew(SectionbotError):
    pass


def upgrade(connection: Connection) -> None:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    try:
        command.upgrade(config, "head")
    except CommandError as error:
        raise DatabaseTooNew(f"The database was written by a newer sectionbot; upgrade this one. {error}") from error
