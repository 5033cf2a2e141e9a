"""The dialogs in which people confirm what they are about to do."""

from sectionbot.approvals.decisions.actions import Action, ActionForm
from sectionbot.approvals.decisions.ballots import Ballot
from sectionbot.approvals.decisions.retry import RetryForm
from sectionbot.approvals.kinds.interface import Commits
from sectionbot.policies.gate import Step
from sectionbot.policies.rules import confirmation_phrase
from sectionbot.policies.timing import Hold, expires_at
from sectionbot.text import listed
from sectionbot.views import ids
from sectionbot.views.blocks import (
    Block,
    actions,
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
from sectionbot.views.causes import IS_A_RETRY
from sectionbot.views.code import code_blocks, commit_text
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
    offer = ballot.offer
    verb = "Break glass" if ballot.breaks_glass else RUN if ballot.verdict.step is Step.START else APPROVE
    pages = preview_pages(offer.preview.lines)
    page = nearest_page(page, len(pages))
    protect = {"type": "checkboxes", "options": [_PROTECT], "initial_options": [_PROTECT]}
    blocks = [
        section(heading(offer, links)),
        *([section(IS_A_RETRY)] if offer.attempts else []),
        *detail_blocks(offer.details, value_limit=1800, room=30_000, most=50),
        *(section(f":warning: {caution}") for caution in _cautions(ballot)),
        *code_blocks(ballot.proposal, ballot.changed_source),
        *pages[page],
        *_pager(page, len(pages)),
        section(_consequence(ballot)),
        *_typed_fields(ballot),
        field(ids.PROTECT, "Safety", protect, optional=True),
    ]
    return modal(verb, blocks, submit=verb, callback=ids.APPROVE, metadata=_key(ballot))


def action_dialog(form: ActionForm, links: AirflowLinks) -> Block:
    action, offer = form.action, form.offer
    blocks = [section(heading(offer, links)), section(_EFFECTS[action])]
    if action is Action.REJECT and offer.attempts:
        blocks[1] = section("This rejects the retry. The section stays failed, and an approver can ask for another.")
    if action is Action.REVIEW and offer.override_by:
        said = f": “{escape(offer.override_reason, 900)}”" if offer.override_reason else "."
        blocks.insert(1, section(f"{who(offer.override_by)} broke glass{said}"))
    blocks += [*(_newest_code_field(form.commits) if form.commits else []), reason_field(required=action.needs_reason)]
    key = ids.DialogKey(offer_id=offer.id).model_dump_json()
    return modal(LABELS[action], blocks, submit=LABELS[action], callback=action, metadata=key)


def retry_dialog(form: RetryForm, links: AirflowLinks) -> Block:
    ballot, preview = form.ballot, form.ballot.proposal.preview
    pages = preview_pages(preview.lines)
    failed = listed(form.failed, lambda instance: code(instance.label, 100), most=10)
    cautions = [f":warning: {escape(line, 700)}" for line in word_precedents(ballot.precedents)]
    facts = [heading(ballot.offer, links), *([f"*Failed:* {failed}"] if failed else []), *cautions]
    blocks = [*map(section, facts), *pages[0]]
    if len(pages) > 1:
        blocks.append(context("and more tasks that the failures held up"))
    blocks += code_blocks(ballot.proposal, ballot.changed_source)
    if preview.clearing.on_newest_code:
        blocks += actions([button("Use the run's own code", ids.OWN_CODE, ballot.offer.id)])
    elif preview.other_commit:
        blocks += actions([button("Use the newest code", ids.NEWEST_CODE, ballot.offer.id)])
    if not ballot.verdict.one_is_enough:
        blocks += [section(_why_the_whole_policy(ballot)), section(_consequence(ballot))]
    if len(form.failed) > 1:
        options = [option(each.label, each.id) for each in form.failed[:MOST_OPTIONS]]
        hint = f"Leave this empty to retry all {len(form.failed):,}."
        picker = {"type": "multi_static_select", "options": options}
        blocks.append(field(ids.INSTANCES, "Only these failed tasks", picker, optional=True, hint=hint))
    verb = "Retry" if ballot.verdict.step is Step.START else APPROVE
    return modal("Retry", [*blocks, *_typed_fields(ballot)], submit=verb, callback=ids.RETRY, metadata=_key(ballot))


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
    verdict = ballot.verdict
    hold, expiry = verdict.hold, expires_at(ballot.policy, ballot.proposal.created_at)
    if ballot.breaks_glass:
        rows = [
            ":rotating_light: This overrides the quorum, windows and freezes. "
            "It is announced in the channel, and stays open until another approver reviews it."
        ]
    elif verdict.deciding:
        rows = ["Yours is the deciding approval." if hold else "*The section runs as soon as you confirm.*"]
    else:
        rows = [with_mentions(lambda name: f"After your approval it still needs {word_missing(verdict.quorum, name)}.")]
    if hold:
        then = "the section runs at that time" if isinstance(hold, Hold) else "the section waits for its turn"
        rows.append(f":calendar: {escape(word_refusal(hold), 700)} You can approve now; {then}.")
    if isinstance(hold, Hold) and expiry and expiry <= hold.opens_at:
        rows.append(":warning: The offer expires before then, and would have to be offered again.")
    return "\n".join(rows)


def _why_the_whole_policy(ballot: Ballot) -> str:
    preview, earlier = ballot.proposal.preview, ballot.proposal.earlier_code
    if earlier is None:
        why = "A newer run has been released, or the approval is too old."
    elif preview.bundle_version:
        why = f"The Dag's code has changed: commit {commit_text(preview.bundle_version)} was not approved."
    elif preview.dag_version != earlier.dag_version:
        why = f"The Dag's code has changed: version {preview.dag_version} will run, not the one that was approved."
    else:
        why = "The Dag's code has changed: its file was edited after the approval."
    return f":warning: {why} So this retry needs approval like a release. To run all of the section, use Offer again."


def _typed_fields(ballot: Ballot) -> list[Block]:
    if ballot.verdict.one_is_enough and not ballot.breaks_glass:
        return [reason_field(required=False)]
    policy = ballot.policy
    phrase = confirmation_phrase(policy, ballot.offer.target)
    reason = reason_field(required=ballot.breaks_glass or policy.needs_reason, hint=policy.reason_hint)
    return [reason, *([confirmation_field(ids.CONFIRMATION, phrase)] if phrase else [])]


def _newest_code_field(commits: Commits) -> list[Block]:
    text = f"The run is on commit {commit_text(commits.own)}. Newer code exists: commit {commit_text(commits.newest)}."
    if commits.new_tasks:
        text += (
            f" It adds {listed(commits.new_tasks, code)}. Added tasks outside a section run as soon as the run moves."
        )
    choice = option("Use the newest code", ids.NEWEST, "The whole run moves to it. The new offer shows its commit.")
    return [section(text), field(ids.NEWEST, "Code", {"type": "checkboxes", "options": [choice]}, optional=True)]


def _key(ballot: Ballot) -> str:
    preview = ballot.proposal.preview
    return ids.DialogKey(
        offer_id=ballot.offer.id,
        fingerprint=preview.fingerprint,
        breaks_glass=ballot.breaks_glass,
        newest_code=preview.clearing.on_newest_code,
        shown_at=ballot.shown_at,
    ).model_dump_json()


def _pager(page: int, pages: int) -> list[Block]:
    def turn(label: str, to: int) -> Block:
        return button(label, ids.PREVIOUS_PAGE if to < page else ids.NEXT_PAGE, str(to))

    return page_turns(page, pages, turn)
