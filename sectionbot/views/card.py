"""The card of one offer."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from sectionbot.approvals.status import Status
from sectionbot.policies.refusals import NoPolicy
from sectionbot.store.states import OPEN, UNDER_WAY, State
from sectionbot.store.tables import Offer, Vote
from sectionbot.text import listed
from sectionbot.views.blocks import (
    Block,
    Message,
    actions,
    code,
    context,
    escape,
    header,
    mention,
    moment,
    section,
)
from sectionbot.views.buttons import offer_buttons
from sectionbot.views.causes import NOT_RUN, STATE_ICONS, STATE_NAMES, word_cause
from sectionbot.views.offer import AirflowLinks, detail_blocks, title
from sectionbot.views.people import people, who
from sectionbot.views.policy_wording import word_missing, word_refusal, word_requirement
from sectionbot.views.preview import preview_cautions, short_preview
from sectionbot.views.progress import elapsed, progress_rows
from sectionbot.views.refusals import hold_text

LARGEST_CARD = 9500
SHRUNK = (State.REJECTED, State.EXPIRED, State.SUPERSEDED, State.OUTDATED, State.BYPASSED)


@dataclass(frozen=True)
class CardExtras:
    links: AirflowLinks
    now: datetime
    names: Mapping[str, str] = field(default_factory=dict)
    """The names of the people whom the policy gives by id, so that listing them pings nobody."""
    pings: Sequence[str] = ()
    """Slack ids to mention."""

    def name(self, principal: str) -> str:
        return self.names.get(principal, principal)


def card(status: Status, extras: CardExtras) -> Message:
    offer = status.offer
    summary = escape(f"{STATE_NAMES[offer.state]}: {title(offer)} ({offer.dag_id}, {offer.run_id})", 1000)
    buttons = offer_buttons(status)
    trail = [context(*notes)] if (notes := _trail(offer)) else []
    if offer.state in SHRUNK:
        line = f"{_state(offer)} · {escape(title(offer))} · {extras.links.origin(offer)}{_why(offer, ' ')}"
        if len(buttons) == 1:
            return Message(summary, [section(line, buttons[0]), *trail])
        return Message(summary, [section(line), *actions(buttons), *trail])
    head = [header(title(offer)), context(extras.links.origin(offer))]
    details = detail_blocks(offer.details, value_limit=200, room=2500, most=10)
    body = _preview(offer) if offer.state in OPEN else []
    foot = [section("\n".join(_status_rows(status, extras))), *actions(buttons), *trail]
    for blocks in ([*head, *details, *body, *foot], [*head, *body, *foot], [*head, *foot]):
        if len(json.dumps(blocks)) <= LARGEST_CARD:
            return Message(summary, blocks)
    return Message(summary, [section(f"{_state(offer)} · {escape(title(offer))}"), *actions(buttons)])


def state_line(offer: Offer) -> str:
    """The state and its cause, as mrkdwn."""
    return _state(offer) + _why(offer, "\n")


def _preview(offer: Offer) -> list[Block]:
    cautions = [f":warning: {caution}" for caution in preview_cautions(offer.preview)]
    return [*([section("\n".join(cautions))] if cautions else []), short_preview(offer.preview.lines)]


def _state(offer: Offer) -> str:
    by = offer.decided_by if offer.state in (State.REJECTED, State.STOPPED) else None
    return f"{STATE_ICONS[offer.state]} *{STATE_NAMES[offer.state]}*" + (f" by {who(by)}" if by else "")


def _why(offer: Offer, joint: str) -> str:
    if offer.cause:
        return joint + escape(word_cause(offer.cause, offer.cause_detail), 700)
    if offer.state is State.NOT_RUN:
        return joint + NOT_RUN
    return f"{joint}“{escape(offer.reason)}”" if offer.reason and offer.state in (State.REJECTED, State.STOPPED) else ""


def _status_rows(status: Status, extras: CardExtras) -> list[str]:
    offer = status.offer
    if offer.state in OPEN:
        return [state_line(offer), *_approval_rows(status, extras)]
    took = {State.RUNNING: "for", State.SUCCEEDED: "in", State.FAILED: "after"}.get(offer.state)
    first = _state(offer) + (f" {took} {elapsed(offer, extras.now)}" if took else "") + _why(offer, "\n")
    if offer.rerunning and offer.state in UNDER_WAY:
        first += "\nThe section has succeeded, and the tasks that it repairs are running again."
    if offer.stop_by:
        first += f"\n{STATE_ICONS[State.STOPPED]} Stopping, as {who(offer.stop_by)} asked."
    if offer.progress is None:
        return [first, "Queued in Airflow."] if offer.state is State.RUNNING else [first]
    return [first, *progress_rows(offer, offer.progress, extras.links)]


def _approval_rows(status: Status, extras: CardExtras) -> list[str]:
    offer, policy, tally = status.offer, status.policy, status.tally
    if policy is None or tally is None:
        return [escape(word_refusal(NoPolicy()))]
    rows = [f"Approved by {people([vote.person for vote in tally.votes])}."] if tally.votes else []
    if offer.state is State.APPROVED:
        return rows
    if not tally.votes:
        rows.append(escape(f"Who may approve: {word_requirement(policy, extras.name)}", 700))
    elif tally.quorum.missing:
        rows.append(escape(f"Still needed: {word_missing(tally.quorum, extras.name)}", 700))
    else:
        rows.append("The approvals are in. It runs once any approver confirms again.")
    if status.hold:
        rows.append(hold_text(status.hold))
    return [*rows, f"Please take a look, {listed(extras.pings, mention, most=30)}."] if extras.pings else rows


def _trail(offer: Offer) -> list[str]:
    """The small print: who did what, and what an auditor looks for."""
    notes = []
    if offer.state is State.WAITING and offer.expires_at:
        notes.append(f"Expires {moment(offer.expires_at)}")
    if offer.released_at:
        notes.append(f"Released by {people(offer.released_by)} · {moment(offer.released_at)}")
        if reasons := [vote for vote in offer.votes if vote.counted and vote.reason]:
            notes.append(listed(reasons, _said, most=3, joint="\n"))
    if offer.attempt_started_at != offer.released_at and offer.decided_by and offer.state is not State.STOPPED:
        notes.append(f"Retried by {who(offer.decided_by)}")
    if offer.override_by:
        review = f"reviewed by {who(offer.reviewed_by)}" if offer.reviewed_by else "*another approver must review it*"
        notes.append(f":rotating_light: {who(offer.override_by)} broke glass; {review}")
    if offer.irregularity:
        notes.append(f":warning: {escape(word_cause(*offer.irregularity), 500)}")
    if offer.again_by:
        notes.append(f"Offered again by {who(offer.again_by)}")
    if offer.chain_head:
        notes.append(f"Audit {code(offer.chain_head)}")
    return notes


def _said(vote: Vote) -> str:
    return f"{escape(vote.person.name, 80)}: “{escape(vote.reason or '', 200)}”"
