"""The guard runs before each task of a section, and lets it execute only once every marker is released."""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from typing import Any

from airflow.sdk import Context
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException
from airflow.utils.file import open_maybe_zipped

from sectionbot.errors import SectionbotError
from sectionbot.provider import settings
from sectionbot.provider.layout import Task, is_marker
from sectionbot.provider.markers import MarkerView
from sectionbot.sections import states
from sectionbot.sections.admission import Applicant, Denial, check
from sectionbot.sections.code import Code, hash_of
from sectionbot.sections.tries import Try

Hook = Callable[[Context], Any]

_REASONS = {
    Denial.LOCKED: "The on-demand section of `{}` is not released for this task.",
    Denial.UNSIGNED: (
        "The release of `{}` is not signed for this run by a key in [sectionbot] public_keys, so it unlocks nothing. "
        "If the bot wrote it, run `sectionbot doctor`."
    ),
    Denial.SPENT: (
        "The release of `{}` is spent, so clearing this task runs nothing. To run the section once more, use "
        "Offer again on its card in Slack, or clear the marker. If the section has failed, use Retry on its card."
    ),
}


def install_guard(task: Task, markers: tuple[str, ...]) -> None:
    """Guards the operator that a worker makes of `task`. Installing again replaces the earlier guard.

    A `pre_execute` set on the task itself would not do: expand_kwargs() can replace it with data, a constructor or
    another cluster policy can drop it, and Airflow would read its source for each task that it serializes.
    """
    # Otherwise the trigger would run before the guard.
    if task.start_from_trigger:
        task.start_from_trigger = False
    if task.is_mapped and task.partial_kwargs.get("start_from_trigger"):
        task.partial_kwargs["start_from_trigger"] = False
    make = getattr(task, _maker(task))
    setattr(task, _maker(task), _GuardedMaker(make.unguarded if isinstance(make, _GuardedMaker) else make, markers))


def guarding_markers(task: Task) -> tuple[str, ...]:
    make = getattr(task, _maker(task))
    return make.markers if isinstance(make, _GuardedMaker) else ()


def check_released(context: Context, markers: tuple[str, ...]) -> None:
    """Skips or fails the task unless every marker is released. A first attempt costs three calls for each marker."""
    ti: Any = context["ti"]
    views = [MarkerView.of(ti, marker) for marker in markers]
    # A marker's XComs outlive a clear until it starts again, so they count only while it is successful.
    for view in views:
        if states.BROKEN.intersection(view.states):
            raise AirflowFailException(
                f"The marker `{view.task_id}` failed or was held up by a failure, so its section stays locked."
            )
    if unfinished := next((view for view in views if set(view.states) != {states.SUCCESS}), None):
        raise AirflowSkipException(_REASONS[Denial.LOCKED].format(unfinished.task_id))
    others = (
        MarkerView.of(ti, each.task_id) for each in ti.task.dag.tasks if is_marker(each) and each.task_id not in markers
    )
    try:
        denied = check(_applicant(context), [view.records for view in views], (view.records for view in others))
    except SectionbotError as error:
        raise AirflowFailException(str(error)) from None
    if denied:
        if denied.why is not Denial.LOCKED:
            ti.xcom_push(denied.why.key, True)
        raise AirflowSkipException(_REASONS[denied.why].format(denied.marker))


def _applicant(context: Context) -> Applicant:
    ti: Any = context["ti"]
    # The scheduler works out `max_tries` from the task as the Dag defines it, before any expansion.
    task = ti.task.dag.task_dict[ti.task_id]
    loop: Any = context.get("loop")
    attempt = Try(
        ti.task_id,
        ti.map_index,
        loop_pass=loop.index if loop else 0,
        number=ti.try_number,
        max_tries=ti.max_tries,
        retries=task.retries or 0,
        # The id is a UUID of version 7, which begins with its time in milliseconds.
        created_at=datetime.fromtimestamp((ti.id.int >> 80) / 1000, UTC),
    )
    return Applicant(
        attempt,
        may_repeat=_makes_offers(task) or settings.runs_in_airflow(ti.dag_id),
        run_started_at=context["dag_run"].start_date or datetime.now(UTC),
        code=partial(_running_code, ti),
    )


def _makes_offers(task: Task) -> bool:
    """A marker inside a spent section must still make a fresh offer when it is cleared, and it needs its setups."""
    markers = filter(is_marker, task.dag.tasks if task.is_setup else ())
    needed = (setup.task_id for marker in markers for setup in marker.get_upstreams_only_setups_and_teardowns())
    return is_marker(task) or task.task_id in needed


def _running_code(ti: Any) -> Code:
    with open_maybe_zipped(ti.task.dag.fileloc, "r") as file:  # type: ignore[no-untyped-call]
        return Code(commit=ti.bundle_instance.version, source_hash=hash_of(file.read()))


def _maker(task: Task) -> str:
    """Returns the name of the method with which Airflow makes the operator that it executes."""
    return "unmap" if task.is_mapped else "prepare_for_execution"


@dataclass(frozen=True)
class _GuardedMaker:
    unguarded: Callable[..., Task]
    markers: tuple[str, ...]

    def __call__(self, *args: Any, **kwargs: Any) -> Task:
        operator = self.unguarded(*args, **kwargs)
        operator._pre_execute_hook = _ahead_of(operator._pre_execute_hook, self.markers)
        return operator


def _ahead_of(own: Hook | None, markers: tuple[str, ...]) -> Hook:
    def guard(context: Context) -> Any:
        check_released(context, markers)
        return own(context) if own else None

    def yielding_guard(context: Context) -> Iterator[Any]:
        yield from guard(context)

    # Airflow collects asset metadata from a hook only if it is a generator function.
    return yielding_guard if own and inspect.isgeneratorfunction(own) else guard
