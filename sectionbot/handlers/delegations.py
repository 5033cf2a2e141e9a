"""`/section delegate` and `/section undelegate`."""

from datetime import datetime

from sectionbot.approvals.context import Context
from sectionbot.approvals.decisions import delegating
from sectionbot.approvals.search.delegates import NoSuchDelegate, find_delegate
from sectionbot.approvals.search.visibility import viewer_of
from sectionbot.approvals.upkeep.receipts import is_first_delivery
from sectionbot.handlers.command_text import Command
from sectionbot.handlers.delegation_text import TAKE_BACK, parse_delegation
from sectionbot.policies.refusals import Refusal
from sectionbot.views import delegations as views
from sectionbot.views.blocks import Block
from sectionbot.views.commands import Verb
from sectionbot.views.dialogs import repeated_dialog

VERBS = (Verb.DELEGATE, Verb.UNDELEGATE)


async def answer(
    context: Context, user_id: str, command: Command, picked: str | None, delivery_id: str
) -> Block | Refusal:
    """`picked` is the Slack id of a delegate, from a button."""
    if not await is_first_delivery(context, delivery_id):
        return repeated_dialog()
    words, ended = command.rest.lower().strip(" ."), None
    if command.verb is Verb.UNDELEGATE or words in TAKE_BACK:
        if command.verb is Verb.UNDELEGATE and words and not picked:
            # The words may name one delegate of several, so the person picks from the list.
            return views.delegations_dialog(await delegating.delegations_of(context, user_id), user_id, None)
        ended = await delegating.take_back(context, user_id, picked)
    elif words not in ("", "list"):
        return await _delegate(context, user_id, command.rest, picked)
    return views.delegations_dialog(await delegating.delegations_of(context, user_id), user_id, ended)


async def _delegate(context: Context, user_id: str, text: str, picked: str | None) -> Block | Refusal:
    approver = (await viewer_of(context, user_id)).person
    if isinstance(policies := delegating.delegable(context, approver), Refusal):
        return policies
    now = datetime.now(await context.directory.zone(user_id))
    order = parse_delegation(text, now)
    if isinstance(found := picked or await find_delegate(context, approver, policies, order.person), NoSuchDelegate):
        return views.which_delegate_dialog(found, text)
    possible = [end.astimezone(now.tzinfo) for end in order.ends if not delegating.check_end(end, now)]
    if possible and len(order.ends) > 1:
        return views.which_end_dialog(found, possible)
    result = await delegating.delegate(context, user_id, found, order.ends[0])
    return result if isinstance(result, Refusal) else views.delegated_dialog(result, user_id)
