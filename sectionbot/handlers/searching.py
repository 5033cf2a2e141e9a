"""The commands that are about offers: find them, then open the same dialog as the card's button would."""

from dataclasses import dataclass
from datetime import UTC, datetime
from difflib import get_close_matches

from sqlalchemy import true

from sectionbot.approvals.decisions import voting
from sectionbot.approvals.decisions.actions import Action
from sectionbot.approvals.search import listing, naming
from sectionbot.approvals.search.finding import Found, find
from sectionbot.approvals.search.listing import Condition, Page, page_of
from sectionbot.approvals.search.visibility import Viewer
from sectionbot.approvals.status import Status, decider_names, status_of
from sectionbot.approvals.tally import authors_of
from sectionbot.audit.reading import entries_of_offers
from sectionbot.handlers.actions import action_form, retry_form
from sectionbot.handlers.approving import ballot
from sectionbot.handlers.command_text import Command, retyped
from sectionbot.handlers.interaction import Responder
from sectionbot.policies.refusals import Refusal
from sectionbot.policies.rules import may_approve, may_decide
from sectionbot.store.states import LIVE, OPEN, UNDER_WAY, State
from sectionbot.store.tables import Offer
from sectionbot.views import answers, commands, ids, lists
from sectionbot.views.blocks import Block
from sectionbot.views.card import CardExtras
from sectionbot.views.commands import Verb

OPTIONS = 25
OTHER_STATES_SHOWN = 5
POLICIES_SHOWN = 3
_WANTED: dict[Verb, Condition] = {
    Verb.LIST: Offer.state.in_(OPEN),
    Verb.RUN: Offer.state == State.WAITING,
    Verb.PREVIEW: Offer.state.in_(OPEN),
    Verb.WHO: Offer.state.in_(OPEN),
    Verb.STATUS: ~Offer.has_successor,
    Verb.HISTORY: true(),
    Verb.RETRY: (Offer.state == State.FAILED) & ~Offer.has_successor,
    Verb.STOP: Offer.state.in_(UNDER_WAY),
    Verb.AGAIN: Offer.state.not_in(LIVE) & ~Offer.has_successor,
}
_ASK_AIRFLOW = (Verb.RUN, Verb.PREVIEW, Verb.WHO)


@dataclass(frozen=True)
class Search:
    responder: Responder
    viewer: Viewer
    command: Command
    request: ids.Request

    @property
    def verb(self) -> Verb:
        return self.command.verb or Verb.LIST

    @property
    def _wanted(self) -> Condition:
        return true() if self.request.card_id else _WANTED[self.verb]

    async def answer(self) -> Block | Refusal:
        if self.request.picked:
            # By id alone: `latest` may have moved on since the picker was drawn.
            page = await self._page(Offer.id == self.request.picked)
            return await self._about(page.rows[0]) if page.rows else await self._no_match([], complete=True)
        found = await self._find(asks_airflow=self.verb in _ASK_AIRFLOW)
        if found.selection.problems:
            return await self._question(found)
        named, mine = self._named(found), await listing.awaiting(self.responder.context, self.viewer)
        page = await self._matches(named, mine)
        context, links = self.responder.context, self.responder.links
        if not page.rows:
            return await self._no_match(named, complete=found.complete)
        if self.verb is Verb.LIST:
            return lists.list_dialog(
                self.request, page, await listing.count_of(context, self.viewer, *named, mine), links
            )
        if page.total == 1 and found.complete:
            return await self._about(page.rows[0])
        preface = self._policies(page) if self.verb is Verb.WHO else []
        return lists.picker_dialog(self.verb, self.request, page, links, complete=found.complete, preface=preface)

    async def options(self, typed: str) -> list[Block]:
        found = await self._find(asks_airflow=False)
        if found.selection.problems:
            return []
        conditions = self._wanted, *self._named(found), listing.containing(typed)
        offers = await listing.newest(self.responder.context, self.viewer, *conditions, most=OPTIONS)
        return [lists.offer_option(offer, offer.id) for offer in offers]

    async def _find(self, *, asks_airflow: bool) -> Found:
        context, words = self.responder.context, self.command.words
        return await find(context, self.viewer, words, self._wanted, asks_airflow=asks_airflow)

    def _named(self, found: Found) -> list[Condition]:
        of_card = [Offer.card_id == self.request.card_id] if self.request.card_id else []
        search = [listing.containing(self.request.search)] if self.request.search else []
        return [*found.selection.conditions(self.viewer), *of_card, *search]

    async def _matches(self, named: list[Condition], mine: Condition) -> Page:
        if self.request.card_id:
            order = listing.TROUBLE_THEN_OLDEST
        elif self.verb in (Verb.LIST, *_ASK_AIRFLOW):
            order = listing.matching_first(mine)
        else:
            order = listing.RUNNING_THEN_LAST_CHANGED
        return await page_of(
            self.responder.context, self.viewer, self._wanted, *named, order=order, number=self.request.page
        )

    async def _page(self, *conditions: Condition) -> Page:
        return await page_of(self.responder.context, self.viewer, *conditions, size=OTHER_STATES_SHOWN)

    async def _no_match(self, named: list[Condition], *, complete: bool) -> Block:
        others = await self._page(*named, ~Offer.has_successor) if named else None
        return lists.no_match_dialog(self.verb, others, self.responder.links, named=bool(named), complete=complete)

    async def _question(self, found: Found) -> Block:
        problem, words = found.selection.problems[0], self.command.words
        if isinstance(problem, naming.ForeignLink):
            return commands.foreign_link_dialog()

        def instead(word: str) -> ids.Request:
            changed = [*words[: problem.position], word, *words[problem.position + 1 :]]
            return ids.Request(text=retyped(self.command.verb, changed))

        if isinstance(problem, naming.AmbiguousDate):
            return commands.ambiguous_date_dialog(problem.word, [(day, instead(str(day))) for day in problem.days])
        names = await naming.suggest(self.responder.context, self.viewer, found.selection, problem.word)
        if problem.position or self.command.verb:
            names += get_close_matches(problem.word.lower(), ("latest", "yesterday", "today"), 1, 0.7)
        suggestions = [(name, instead(name)) for name in names]
        if problem.position == 0 and self.command.verb is None:
            # A button must not freeze anything: nobody confirms that in a dialog.
            for verb in get_close_matches(problem.word.lower(), list(_WANTED), 1):
                suggestions.insert(0, (f"/section {verb}", ids.Request(text=retyped(Verb(verb), words[1:]))))
        return commands.unknown_name_dialog(problem.word, suggestions, complete=found.complete)

    def _policies(self, page: Page) -> list[Block]:
        person = self.viewer.person
        policies = list({status.policy.name: status.policy for status in page.rows if status.policy}.values())
        shown = policies[:POLICIES_SHOWN]
        return [
            block for policy in shown for block in answers.policy_blocks(policy, person, may_decide(policy, person))
        ]

    async def _about(self, status: Status) -> Block | Refusal:
        responder, context, links = self.responder, self.responder.context, self.responder.links
        offer, policy, person = status.offer, status.policy, self.viewer.person
        assert policy
        match self.verb:
            case Verb.RUN:
                return await ballot(responder, offer.id, person.id)
            case Verb.RETRY:
                return await retry_form(responder, offer.id, person.id)
            case Verb.STOP | Verb.AGAIN:
                return await action_form(responder, Action(self.verb), offer.id, person.id)
            case Verb.HISTORY:
                logged = await entries_of_offers(context.database, [offer.id], answers.HISTORY)
                return answers.history_dialog(self.request, status, [each.entry for each in logged], links)
            case Verb.WHO:
                refusal = may_approve(policy, person, await authors_of(context, offer, policy))
                return answers.who_dialog(status, policy, person, refusal, links)
            case Verb.PREVIEW:
                offer = await voting.fresh(context, offer)
                async with context.database.read() as session:
                    status = await status_of(context, session, offer)
                if offer.state in OPEN:
                    return answers.preview_dialog(self.request, status, links)
        return answers.status_dialog(status, CardExtras(links, datetime.now(UTC), await decider_names(context, policy)))
