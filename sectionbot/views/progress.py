"""Shows how a released section is going."""

from datetime import datetime

from sectionbot.sections.progress import Progress
from sectionbot.sections.wording import word_warning
from sectionbot.store.states import Job, State
from sectionbot.store.tables import Offer
from sectionbot.text import listed
from sectionbot.views.blocks import code, duration, escape
from sectionbot.views.offer import AirflowLinks

BAR_WIDTH = 10
_COUNTS = {"success": "succeeded", "upstream_failed": "held up", "up_for_retry": "to be retried"}


def elapsed(offer: Offer, now: datetime) -> str:
    progress = offer.progress
    if progress and progress.outcome and progress.started and progress.ended:
        return duration(progress.ended - progress.started)
    end = now if offer.shown_state is State.RUNNING else offer.changed_at
    starts = [attempt.started_at for attempt in offer.attempts if attempt.job is not Job.RERUN]
    return duration(end - max(starts, default=end))


def progress_rows(offer: Offer, progress: Progress, links: AirflowLinks) -> list[str]:
    rows = []
    if offer.shown_state is State.RUNNING and progress.total:
        filled = BAR_WIDTH * progress.finished // progress.total
        rows.append(f"{'▰' * filled}{'▱' * (BAR_WIDTH - filled)}  {progress.finished:,} of {progress.total:,}")
    if progress.counts:
        rows.append(" · ".join(f"{count:,} {_word(state)}" for state, count in sorted(progress.counts.items())))
    if progress.failed:
        logs = listed(progress.failed, lambda each: links.task(offer, each), room=1500)
        rows.append(f"*Failed:* {logs}")
    if progress.waits_for:
        rows.append(f"Some tasks still wait for {listed(progress.waits_for, code, room=300)}.")
    return rows + [escape(word_warning(hold)) for hold in progress.holds]


def _word(state: str) -> str:
    return _COUNTS.get(state) or escape(state.replace("_", " "), 30)
