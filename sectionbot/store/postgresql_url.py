"""Reads a PostgreSQL URL with libpq's own parser. No error from here holds any part of a password."""

import re
from urllib.parse import unquote

from psycopg import ProgrammingError
from psycopg.conninfo import conninfo_to_dict

from sectionbot.errors import SectionbotError

# People paste passwords with a bare /, @ or % in them, which libpq would misread and then quote in its error.
# An @ in the query, as in ?user=me@example.com, does not end a login.
_URL = re.compile(r"[\w+]+://(?:(?P<login>[^:/?]*:(?:(?!\?\w+=).)*)@)?(?P<rest>.*)", re.DOTALL)
_PLACE = ("host", "hostaddr", "port", "service", "options")


class BadUrl(SectionbotError):
    def __init__(self, cause: str) -> None:
        super().__init__(f"The PostgreSQL URL cannot be read: {cause}.")


def parameters_of(url: str) -> dict[str, str]:
    parts = _URL.fullmatch(url.strip())
    if not parts:
        raise BadUrl("it must start with postgresql://")
    login, rest = parts["login"] or "", parts["rest"]
    if re.search("@.*/", login):
        raise BadUrl("it is not clear which @ ends the password, so write each of the others as %40")
    user, _, password = map(unquote, login.partition(":"))
    given = {key: value for key, value in (("user", user), ("password", password)) if value}
    try:
        return given | {key: str(value) for key, value in conninfo_to_dict(f"postgresql://{rest}").items()}
    except (ProgrammingError, UnicodeError) as error:
        cause = str(error).strip() if isinstance(error, ProgrammingError) else "it is not UTF-8"
    # This is raised outside `except`, or it would carry libpq's error, which may quote the whole URL.
    raise BadUrl(re.split(r':? "(?![:/=\]]")', cause)[0] if re.search("@|password", rest, re.IGNORECASE) else cause)


def name_of(parameters: dict[str, str]) -> str:
    """Returns the address without its login and query, because either can hold a password."""
    port = f":{parameters['port']}" if "port" in parameters and "," not in parameters["port"] else ""
    return f"postgresql://{parameters.get('host', '')}{port}/{parameters.get('dbname', '')}"


def lead_to_same_tables(one: dict[str, str], other: dict[str, str]) -> bool:
    """The login and the TLS settings may differ. Without a `dbname`, libpq takes the user's name for it."""
    first, second = ([each.get("dbname") or each.get("user"), *map(each.get, _PLACE)] for each in (one, other))
    return first == second
