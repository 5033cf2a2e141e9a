"""Draws the one card that the offers of a backfill, a catch-up or a wide mapped group share."""

import json

from sectionbot.approvals.decisions.actions import Action
from sectionbot.approvals.judging.status import Status
from sectionbot.approvals.search.summaries import Batch
from sectionbot.store.states import State
from sectionbot.text import listed
from sectionbot.views import ids
from sectionbot.views.blocks import Block, Message, actions, button, context, escape, header, mention, section
from sectionbot.views.buttons import offer_buttons
from sectionbot.views.card import LARGEST_CARD, CardExtras
from sectionbot.views.causes import STATE_ICONS, STATE_NAMES
from sectionbot.views.commands import Verb, command_button
from sectionbot.views.kinds.registry import view_of
from sectionbot.views.lists import row_text
from sectionbot.views.offer import title
from sectionbot.views.policy_wording import word_requirement
from sectionbot.views.refusals import hold_text

PICK = "Pick and approve"
SHOW = "Show offers"


def summary_card(batch: Batch, extras: CardExtras) -> Message:
    counts, oldest, view = batch.counts, batch.oldest, view_of(batch.oldest.offer.kind)
    offers, runs = view.summary_heading(batch, extras.links)
    names, icons = {**STATE_NAMES, **view.states}, {**STATE_ICONS, **view.icons}
    rows = [f"{icons[state]} {names[state]}: {counts[state]:,}" for state in State if state in counts]
    show = command_button(SHOW, ids.Request(text=Verb.LIST, card_id=batch.card_id))
    if not (batch.troubled or oldest.verdict or State.RUNNING in counts or len(rows) > 1):
        return Message(escape(offers), [section(f"{rows[0]} · {runs}", show)])
    buttons = [show]
    if State.WAITING in counts and oldest.policy:
        buttons.insert(0, button(PICK, ids.APPROVE_MANY, batch.card_id, "primary"))
        rule = word_requirement(oldest.policy, extras.name)
        if all(each.offer.id != oldest.offer.id for each in batch.troubled):
            rows.append(f"Oldest waiting: {escape(title(oldest.offer))}")
        rows.append(f"Who may approve: {escape(rule, 700)}")
        rows += [hold_text(oldest.hold)] if oldest.hold else []
        rows += [listed(extras.pings, mention, most=30, room=600, joint=" ")] if extras.pings else []
    blocks = [header(offers), context(runs), section("\n".join(rows)), *actions(buttons)]
    rest = batch.troubled_total
    for status in batch.troubled:
        row = section(row_text(status, extras.links), _remedy(status))
        if len(json.dumps([*blocks, row])) <= LARGEST_CARD:
            blocks.append(row)
            rest -= 1
    if rest:
        blocks.append(context(f"{rest:,} more failed or need review. {SHOW} lists them first."))
    return Message(escape(offers), blocks)


def _remedy(status: Status) -> Block | None:
    buttons = {each["action_id"]: each for each in offer_buttons(status)}
    return next(filter(None, map(buttons.get, (ids.RETRY, Action.REVIEW, Action.AGAIN, ids.APPROVE))), None)
