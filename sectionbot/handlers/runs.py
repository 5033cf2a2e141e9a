"""`/section status` and `/section retry` for the Dags whose runs a policy covers. Other names go to the offers."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from sectionbot.airflow_client.errors import AirflowError, AirflowUnreachable
from sectionbot.airflow_client.models import DagRun
from sectionbot.approvals.decisions.failed_runs import offer_for
from sectionbot.approvals.search import dates
from sectionbot.approvals.search.dags import DagName, DagSearch, NamedDags, last_runs, runs_named
from sectionbot.approvals.search.listing import Page
from sectionbot.approvals.search.naming import today_of
from sectionbot.approvals.search.searches import AIRFLOW_WITHIN
from sectionbot.handlers.command_text import parse, retyped
from sectionbot.handlers.searching import Search
from sectionbot.policies.kind_names import KindName
from sectionbot.policies.refusals import Refusal
from sectionbot.sections import states
from sectionbot.views import ids
from sectionbot.views.blocks import Block, actions, section
from sectionbot.views.commands import Verb, ambiguous_date_dialog, command_button
from sectionbot.views.dags import dag_choice_dialog, runs_dialog
from sectionbot.views.lists import offer_rows

ACTIONS = {Verb.STATUS: (KindName.TRIGGER, KindName.RETRY), Verb.RETRY: (KindName.RETRY,)}


async def answer(search: Search) -> Block | Refusal:
    request = search.request
    if search.verb not in ACTIONS or request.picked or request.card_id or request.search or request.page:
        return await search.answer()
    dags = DagSearch(search.responder.context, search.viewer, ACTIONS[search.verb])
    try:
        async with asyncio.timeout(AIRFLOW_WITHIN):
            named = await dags.named_by(search.command.words)
            result = await _about_runs(search, named)
    except (AirflowError, TimeoutError) as error:
        # The bot's own offers need no answer from Airflow.
        if await search.matches():
            return await search.answer()
        if isinstance(error, AirflowError):
            raise
        raise AirflowUnreachable(f"It did not answer within {AIRFLOW_WITHIN:g} s.") from None
    if result is None:
        words = search.command.words[1:]
        result = replace(search, dag_suggestions=[(each, _command(search.verb, each, *words)) for each in named.alike])
    return await result.answer() if isinstance(result, Search) else result


async def _about_runs(search: Search, named: NamedDags) -> Block | Refusal | Search | None:
    """Returns None if the words are about offers, and a search if they have led to some."""
    verb = search.verb
    if not named.dags or (verb is Verb.STATUS and named.rest and await search.matches()):
        return None
    if len(named.dags) > 1:
        choices = [(dag.airflow, _command(verb, dag.dag_id, dag.airflow, *named.rest)) for dag in named.dags]
        return dag_choice_dialog(verb, "Several Airflows have this Dag. Which one do you mean?", choices)
    dag, phrase, context = named.dags[0], " ".join(named.rest), search.responder.context
    days = dates.readings(phrase, await today_of(context, search.viewer)) if phrase else []
    if len(days) > 1:
        return ambiguous_date_dialog(phrase, [(day, _about(search, verb, dag, str(day))) for day in days])
    if (runs := await runs_named(context.airflow(dag.airflow), dag.dag_id, phrase, next(iter(days), None))) is None:
        return None
    if verb is Verb.RETRY:
        return await _retry(search, dag, runs, is_one_run=len(runs) == 1 and not days and bool(phrase))
    return await _status(search, dag, runs, are_named=bool(phrase))


async def _status(search: Search, dag: DagName, runs: Sequence[DagRun], *, are_named: bool) -> Block:
    some, none = ("These runs fit:", "It has no such run.") if are_named else ("Its last runs:", "It has no runs.")
    offers = ids.Request(text=search.request.text, search=dag.dag_id)
    foot = actions([command_button("Show offers", offers)]) if await search.matches() else []
    return await _runs_dialog(search, dag, runs, some if runs else none, foot)


async def _retry(search: Search, dag: DagName, runs: Sequence[DagRun], *, is_one_run: bool) -> Block | Refusal | Search:
    failed = [run for run in runs if run.state == states.FAILED]
    if len(failed) == 1:
        offer = await offer_for(search.responder.context, search.viewer, dag.airflow, failed[0])
        if is_one_run and not isinstance(offer, Refusal):
            request = _about(search, Verb.RETRY, dag, failed[0].dag_run_id)
            search = replace(search, command=parse(request.text), request=request)
        return offer if isinstance(offer, Refusal) and not await _failed_sections(search) else search
    sections = await _failed_sections(search)
    if failed:
        foot = [section("*Failed sections*"), *offer_rows(sections, search.responder.links)] if sections else []
        return await _runs_dialog(search, dag, failed, "Several runs have failed. Pick one.", foot)
    if sections:
        return search
    lead = "That run has not failed." if is_one_run else "No run that fits has failed."
    last = await last_runs(search.responder.context.airflow(dag.airflow), dag.dag_id)
    return await _runs_dialog(search, dag, last, f"{lead} Its last runs:" if last else "It has no runs.")


async def _failed_sections(search: Search) -> Page | None:
    page = await search.matches()
    rows = [status for status in page.rows if status.offer.has_marker] if page else []
    return replace(page, rows=rows) if page and rows else None


async def _runs_dialog(
    search: Search, dag: DagName, runs: Sequence[DagRun], lead: str, foot: Sequence[Block] = ()
) -> Block:
    def retry(run: DagRun) -> ids.Request:
        return _about(search, Verb.RETRY, dag, run.dag_run_id)

    described = await search.responder.context.airflow(dag.airflow).dag(dag.dag_id)
    may_retry = search.viewer.may_release_in(*dag, KindName.RETRY)
    links = search.responder.links
    return runs_dialog(
        search.verb, dag, described, runs, links, lead=lead, retry=retry if may_retry else None, foot=foot
    )


def _about(search: Search, verb: Verb, dag: DagName, word: str) -> ids.Request:
    where = [dag.airflow] if len(search.responder.context.airflows) > 1 else []
    return _command(verb, dag.dag_id, *where, word)


def _command(verb: Verb, *words: str) -> ids.Request:
    return ids.Request(text=retyped(verb, list(words)))
