"""Draws an offer's title, links and details, wherever it is shown."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import urlsplit

from sectionbot.airflow_client.links import Links
from sectionbot.sections.instances import Instance
from sectionbot.store.tables import Offer
from sectionbot.views.blocks import URL_LIMIT, Block, code, context, counted, escape, link, mrkdwn

FIELDS_A_SECTION = 10
# These two leave a dialog enough of its 100 blocks and 250 kB for the preview and the inputs.
MOST_DETAILS = 300
ROOM_FOR_DETAILS = 30_000
_URL = re.compile(r"https?://[^\s/?#\\\[\]]+([/?#]\S*)?", re.IGNORECASE)


@dataclass(frozen=True)
class AirflowLinks:
    """Makes links into each Airflow, which it finds by its name in the config."""

    links: Mapping[str, Links]

    def run(self, offer: Offer, other_run: str | None = None) -> str:
        """Returns the id of the offer's run, or of another run of its Dag, as a link to its page."""
        return self.run_of(offer.airflow, offer.dag_id, other_run or offer.run_id)

    def run_of(self, airflow: str, dag_id: str, run_id: str) -> str:
        links, label = self.links.get(airflow), escape(run_id, 120)
        return link(links.run(dag_id, run_id), label) if links else label

    def dag(self, airflow: str, dag_id: str) -> str:
        named = link(self.links[airflow].dag(dag_id), escape(dag_id, 250))
        return f"{named} in {escape(airflow, 60)}" if len(self.links) > 1 else named

    def task(self, offer: Offer, instance: Instance) -> str:
        links = self.links.get(offer.airflow)
        text = escape(instance.label, 100)
        return link(links.task(offer.dag_id, offer.run_id, *instance.key, instance.region), text) if links else text

    def origin(self, offer: Offer) -> str:
        airflow = [escape(offer.airflow, 60)] if len(self.links) > 1 else []
        return " · ".join([*airflow, code(offer.dag_id, 120), self.run(offer)])


def title(offer: Offer) -> str:
    """Returns the label and the subject as plain text."""
    if offer.subject and offer.subject not in offer.label:
        return f"{offer.label} · {offer.subject}"
    return offer.label if offer.map_index < 0 or offer.subject else f"{offer.label} [{offer.map_index}]"


def heading(offer: Offer, links: AirflowLinks) -> str:
    return f"*{escape(title(offer), 600)}*\n{links.origin(offer)}"


def detail_blocks(details: Mapping[str, str], *, value_limit: int, most: int = MOST_DETAILS) -> list[Block]:
    fields, room = [], ROOM_FOR_DETAILS
    for name, value in list(details.items())[:most]:
        text = f"*{escape(name, 100) or '–'}*\n{text_or_link(value, value_limit)}"
        if (room := room - len(text)) < 0:
            break
        fields.append(mrkdwn(text))
    blocks = [
        {"type": "section", "fields": fields[start : start + FIELDS_A_SECTION]}
        for start in range(0, len(fields), FIELDS_A_SECTION)
    ]
    rest = len(details) - len(fields)
    return [*blocks, context(f"and {counted(rest, 'more detail')}")] if rest else blocks


def text_or_link(value: str, limit: int) -> str:
    if not _URL.fullmatch(url := value.strip()):
        return escape(value, limit) or "–"
    # A password in an address is a secret, and a user name can pass for the host.
    try:
        parts = urlsplit(url)
    except ValueError:
        return "(an address that cannot be read)"
    parts = parts._replace(netloc=parts.netloc.rpartition("@")[2])
    shown = escape(parts.netloc, 260) + escape(parts.path.rstrip("/"), 40)
    return link(parts.geturl(), shown) if len(url) <= URL_LIMIT else shown
