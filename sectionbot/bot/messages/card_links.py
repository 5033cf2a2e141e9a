"""The loop that leaves each card's address on its marker, for the link in Airflow's UI."""

from sqlalchemy import select, update

from sectionbot.airflow_client.errors import AirflowError, AirflowUnreachable
from sectionbot.approvals.context import Context
from sectionbot.approvals.directory import SlackError
from sectionbot.bot.pace import Pace
from sectionbot.bot.slack.client import SlackClient
from sectionbot.sections.manifest import CARD_KEY
from sectionbot.store.tables import Card, Offer


async def link_next_card(context: Context, slack: SlackClient, airflow: str, pace: Pace) -> float:
    unlinked = (
        select(Offer, Card)
        .join(Card, Card.id == Offer.card_id)
        .where(Offer.links_to_card.is_(False), Offer.airflow == airflow, Card.ts.is_not(None), Card.due_at.is_(None))
        .order_by(Offer.offered_at.desc())
        .limit(1)
    )
    async with context.database.read() as session:
        found = (await session.execute(unlinked)).unique().first()
    if found is None:
        return pace.timers
    offer, card = found
    assert card.channel_id and card.ts
    try:
        if not offer.has_successor:
            address = (await slack.chat_getPermalink(channel=card.channel_id, message_ts=card.ts))["permalink"]
            client = context.airflow_of(offer)
            await client.replace_xcom(offer.dag_id, offer.run_id, offer.task_id, CARD_KEY, address, offer.map_index)
    except AirflowError as error:
        # The link is a convenience, and one marker that refuses it must not hold up the others.
        if isinstance(error, AirflowUnreachable):
            raise
    except SlackError as error:
        if error.uncertain or error.retry_after:
            raise
    async with context.database.transaction() as session:
        await session.execute(update(Offer).where(Offer.id == offer.id).values(links_to_card=True))
    return pace.timers
