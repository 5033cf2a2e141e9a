"""The dialogs in which people confirm what they are about to do."""

from sectionbot.approvals.decisions.access import Access
from sectionbot.approvals.decisions.actions import Action
from sectionbot.approvals.decisions.retry import RetryPlan
from sectionbot.approvals.decisions.voting import Ballot
from sectionbot.policies.rules import confirmation_phrase
from sectionbot.policies.timing import Hold
from sectionbot.text import listed
from sectionbot.views import ids
from sectionbot.views.blocks import (
    Block,
    button,
    code,
    context,
    escape,
    field,
    modal,
    nearest_page,
    option,
    page_turns,
    section,
)
from sectionbot.views.buttons import APPROVE, LABELS, RUN
from sectionbot.views.offer import AirflowLinks, detail_blocks, heading
from sectionbot.views.people import who, with_mentions
from sectionbot.views.policy_wording import word_missing, word_precedents, word_refusal
from sectionbot.views.preview import preview_cautions, preview_pages

TITLE = "On-demand section"
MOST_OPTIONS = 100
# Airflow keeps 1,000 characters of a note, and the names come first.
LONGEST_NOTE = 700
_PROTECT = option("Protect running tasks", ids.PROTECT, "Wait for running tasks to finish instead of restarting them.")
_EFFECTS = {
    Action.REJECT: "This closes the offer, and nothing runs. An approver can offer it again later.",
    Action.STOP: (
        "This locks the section and fails its running tasks, so that no further task starts. "
        "Teardowns still run. What has finished is not undone."
    ),
    Action.AGAIN: (
        "The marker executes again. That locks the section and posts a fresh offer, "
        "which needs its own approval. The section does not run now."
    ),
    Action.REVIEW: "Record that you have looked into this override, and what you found.",
}


def message_dialog(text: str) -> Block:
    return modal(TITLE, [section(text)])


def waiting_dialog() -> Block:
    return message_dialog(":hourglass_flowing_sand: Checking with Airflow…")


def done_dialog() -> Block:
    return message_dialog(":white_check_mark: Done. The card shows where it stands.")


def repeated_dialog() -> Block:
    return message_dialog("This was already received. The card shows where it stands.")


def withdrawn_dialog() -> Block:
    return message_dialog("Your approval is withdrawn.")


def ballot_dialog(ballot: Ballot, links: AirflowLinks, page: int = 0) -> Block:
    offer, policy = ballot.offer, ballot.policy
    starts_now = ballot.decides and not ballot.blocker
    verb = "Break glass" if ballot.breaks_glass else RUN if starts_now else APPROVE
    pages = preview_pages(offer.preview.lines)
    page = nearest_page(page, len(pages))
    phrase = confirmation_phrase(policy, offer.target)
    protect = {"type": "checkboxes", "options": [_PROTECT], "initial_options": [_PROTECT]}
    blocks = [
        section(heading(offer, links)),
        *detail_blocks(offer.details, value_limit=1800, room=30_000, most=50),
        *(section(f":warning: {caution}") for caution in _cautions(ballot)),
        *pages[page],
        *_pager(page, len(pages)),
        section(_consequence(ballot)),
        reason_field(required=ballot.breaks_glass or policy.needs_reason, hint=policy.reason_hint),
        *([confirmation_field(ids.CONFIRMATION, phrase)] if phrase else []),
        field(ids.PROTECT, "Safety", protect, optional=True),
    ]
    key = ids.DialogKey(offer_id=offer.id, fingerprint=offer.preview.fingerprint, breaks_glass=ballot.breaks_glass)
    return modal(verb, blocks, submit=verb, callback=ids.APPROVE, metadata=key.model_dump_json())


def action_dialog(action: Action, access: Access, links: AirflowLinks) -> Block:
    offer = access.offer
    blocks = [section(heading(offer, links)), section(_EFFECTS[action])]
    if action is Action.REVIEW and offer.override_by:
        said = next((vote.reason for vote in offer.votes if vote.breaks_glass), None)
        blocks.insert(
            1, section(f"{who(offer.override_by)} broke glass" + (f": “{escape(said, 900)}”" if said else "."))
        )
    key = ids.DialogKey(offer_id=offer.id).model_dump_json()
    blocks.append(reason_field(required=action.needs_reason))
    return modal(LABELS[action], blocks, submit=LABELS[action], callback=action, metadata=key)


def retry_dialog(plan: RetryPlan, links: AirflowLinks) -> Block:
    offer = plan.access.offer
    pages = preview_pages(plan.lines)
    failed = listed(plan.failed, lambda instance: code(instance.label, 100), most=10)
    cautions = [f":warning: {escape(line, 700)}" for line in word_precedents(plan.precedents)]
    facts = [heading(offer, links), *([f"*Failed:* {failed}"] if failed else []), *cautions]
    blocks = [*map(section, facts), *pages[0]]
    if len(pages) > 1:
        blocks.append(context("and more tasks that the failures held up"))
    if plan.new_code:
        changed = f"{escape(plan.new_code)} will run, not the one that was approved"
        blocks.append(section(f":warning: The Dag's code has changed: {changed}."))
    if len(plan.failed) > 1:
        options = [option(each.label, each.id) for each in plan.failed[:MOST_OPTIONS]]
        hint = f"Leave this empty to retry all {len(plan.failed):,}."
        picker = {"type": "multi_static_select", "options": options}
        blocks.append(field(ids.INSTANCES, "Only these failed tasks", picker, optional=True, hint=hint))
    key = ids.DialogKey(offer_id=offer.id, fingerprint=plan.fingerprint).model_dump_json()
    return modal("Retry", [*blocks, reason_field(required=False)], submit="Retry", callback=ids.RETRY, metadata=key)


def reason_field(*, required: bool, hint: str | None = None) -> Block:
    text = {"type": "plain_text_input", "multiline": True, "max_length": LONGEST_NOTE}
    return field(ids.REASON, "Reason" if required else "Note", text, optional=not required, hint=hint)


def confirmation_field(name: str, phrase: str, *, optional: bool = False) -> Block:
    return field(name, f"Type “{phrase}” to confirm", {"type": "plain_text_input"}, optional=optional)


def _cautions(ballot: Ballot) -> list[str]:
    preview = ballot.offer.preview
    cautions = [*preview_cautions(preview), *(escape(line, 700) for line in word_precedents(ballot.precedents))]
    if preview.active:
        names = listed(preview.active, lambda instance: code(instance.label, 100))
        cautions.append(f"*Still running:* {names}. The release waits for that, unless you turn off the protection.")
    return cautions


def _consequence(ballot: Ballot) -> str:
    blocker, expires_at = ballot.blocker, ballot.offer.expires_at
    if ballot.breaks_glass:
        rows = [
            ":rotating_light: This overrides the quorum, windows and freezes. "
            "It is announced in the channel, and stays open until another approver reviews it."
        ]
    elif ballot.decides:
        rows = ["Yours is the deciding approval." if blocker else "*The section runs as soon as you confirm.*"]
    else:
        after = ballot.quorum_after
        rows = [with_mentions(lambda name: f"After your approval it still needs {word_missing(after, name)}.")]
    if blocker:
        then = "the section runs at that time" if isinstance(blocker, Hold) else "the section waits for its turn"
        rows.append(f":calendar: {escape(word_refusal(blocker), 700)} You can approve now; {then}.")
    if isinstance(blocker, Hold) and expires_at and expires_at <= blocker.opens_at:
        rows.append(":warning: The offer expires before then, and would have to be offered again.")
    return "\n".join(rows)


def _pager(page: int, pages: int) -> list[Block]:
    def turn(label: str, to: int) -> Block:
        return button(label, ids.PREVIOUS_PAGE if to < page else ids.NEXT_PAGE, str(to))

    return page_turns(page, pages, turn)
