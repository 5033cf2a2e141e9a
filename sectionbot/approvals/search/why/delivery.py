"""The chain's links within the bot: the policy, the offer and its card."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

from sectionbot.approvals.context import Context
from sectionbot.approvals.inquiry import Finding, Inquiry, Reason
from sectionbot.approvals.search.background import card_url
from sectionbot.approvals.search.why.asker import possible_policies
from sectionbot.policies.includes import included_for
from sectionbot.store.tables import Card, Cursor, Offer

# The bot saves its place in Airflow every minute.
SILENT_AFTER = timedelta(minutes=3)
_BY_SLACK_ERROR = {
    "not_in_channel": Reason.NOT_IN_CHANNEL,
    "channel_not_found": Reason.NOT_IN_CHANNEL,
    "is_archived": Reason.ARCHIVED,
    "ratelimited": Reason.QUEUED,
}


def lack_of_policy(context: Context, finding: Finding) -> Finding | None:
    assert finding.target
    if possible_policies(context, finding.target, any_subject=finding.any_subject):
        return None
    dag_id = finding.target.dag_id
    included = included_for(context.config().included, dag_id)
    reason = Reason.BROKEN_FILE if context.broken_file_of(dag_id) else Reason.NO_POLICY
    facts = {"action": finding.target.action, "file": included.include.file if included else "the config"}
    return replace(finding, reason=reason, facts=facts, for_host=(included and included.error) or "")


async def why_not_read(inquiry: Inquiry, finding: Finding) -> Finding:
    async with inquiry.context.database.read() as session:
        cursor = await session.get(Cursor, inquiry.airflow)
    if cursor and inquiry.run.end_date and inquiry.run.end_date < cursor.announce_from:
        return replace(finding, reason=Reason.OLDER_THAN_BOT)
    if cursor is None or datetime.now(UTC) + inquiry.client.clock_offset - cursor.read_until > SILENT_AFTER:
        return replace(finding, reason=Reason.BOT_SILENT)
    return finding


async def follow_offer(context: Context, offer: Offer) -> Finding:
    finding = Finding(Reason.RUN_NOT_ENDED, offer.target, facts={"offer": offer.id})
    async with context.database.read() as session:
        card = await session.get(Card, offer.card_id) if offer.card_id else None
    if card is None or card.ts is None:
        if lack := lack_of_policy(context, finding):
            return lack
        if card is None:
            return replace(finding, reason=Reason.QUIET) if offer.quiet else _unless_stuck(finding, offer.offered_at)
    delivery = card_finding(card)
    facts = {**finding.facts, **delivery.facts, "url": await card_url(context, offer) or ""}
    return replace(finding, reason=delivery.reason, facts=facts)


def card_finding(card: Card) -> Finding:
    facts = {"channel": card.channel, "error": card.fault or "", "write": "update" if card.ts else "post"}
    if card.fault and (card.ts is None or card.fault != "ratelimited"):
        return Finding(_BY_SLACK_ERROR.get(card.fault, Reason.SLACK_REFUSES), facts=facts)
    if card.ts:
        return Finding(Reason.POSTED, facts=facts)
    return _unless_stuck(Finding(Reason.QUEUED, facts=facts), card.due_at or card.created_at)


def _unless_stuck(finding: Finding, since: datetime) -> Finding:
    return replace(finding, reason=Reason.STUCK) if datetime.now(UTC) - since > SILENT_AFTER else finding
