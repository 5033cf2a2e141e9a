"""What `sectionbot list` and `sectionbot show` print for people."""

from collections.abc import Sequence
from datetime import datetime
from textwrap import indent

from sectionbot.audit.entry import Actor, Entry
from sectionbot.setup.offers import OfferRecord, OfferWithHistory
from sectionbot.views.terminal import printable, table


def offers_table(offers: Sequence[OfferRecord]) -> str:
    head = ("ID", "STATE", "OFFERED", "AIRFLOW", "DAG", "SECTION", "SUBJECT", "RUN")
    rows = [
        (o.id, o.state, _time(o.offered_at), o.airflow, o.dag_id, _section(o), o.subject or "-", o.run_id)
        for o in offers
    ]
    return table([head, *rows])


def offer_page(offer: OfferWithHistory) -> str:
    facts = {
        "Id": offer.id,
        "State": f"{offer.state}: {offer.why}" if offer.why else offer.state,
        "Action": offer.action,
        "Airflow": offer.airflow,
        "Dag": offer.dag_id,
        "Run": offer.run_id,
        "Section": _section(offer),
        "Subject": offer.subject,
        "Commit": offer.commit,
        "Policy": offer.policy or "none, so nobody may release it",
        "Card": offer.card.delivery if offer.card else "none",
        "Expires": _time(offer.expires_at) if offer.expires_at and not offer.released_at else None,
        "Approved by": ", ".join(_signer(approval.person) for approval in offer.approvals),
        "Progress": ", ".join(f"{count} {state}" for state, count in (offer.progress or {}).items()),
    }
    files = [file for approval in offer.approvals for file in approval.evidence]
    parts = (
        (printable(offer.label), table([(name, value) for name, value in facts.items() if value])),
        ("Details", table(list(offer.details.items()))),
        *((printable(name), table([each.columns, *each.rows], each.numeric)) for name, each in offer.tables.items()),
        ("Values", table(offer.worded_values)),
        ("Evidence", table([(f.name, f"{f.size:,} bytes", f.sha256, f.link) for f in files])),
        ("Preview", "\n".join(map(printable, offer.preview))),
        ("History", table([_event(entry) for entry in offer.history])),
    )
    return "\n\n".join(f"{title}\n{indent(text, '  ')}" for title, text in parts if text)


def _event(entry: Entry) -> tuple[str, ...]:
    said = "; ".join(filter(None, (entry.outcome, entry.note, entry.reason and f'"{entry.reason}"')))
    return _time(entry.at), entry.event, entry.person.name if entry.person else "", said


def _section(offer: OfferRecord) -> str:
    task = offer.section if offer.map_index < 0 else f"{offer.section}[{offer.map_index}]"
    return task or f"({offer.action})"


def _time(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M}Z"


def _signer(actor: Actor) -> str:
    approver = f" for {actor.on_behalf_of.name}" if actor.on_behalf_of else ""
    return actor.name + approver + (f" ({actor.step})" if actor.step else "")
