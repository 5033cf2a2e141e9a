"""Dag authors can use this in their own tests."""

from collections.abc import Iterable

from airflow.sdk import DAG

from sectionbot.provider.layout import quoted
from sectionbot.provider.sections import guard_sections


def assert_section(dag: DAG, marker: str, tasks: Iterable[str]) -> None:
    """Asserts that `marker` controls exactly `tasks`. Raises AuthoringError for a mistake in any of the sections."""
    __tracebackhide__ = True
    sections = {section.marker: section.tasks for section in guard_sections(dag)}
    if marker not in sections:
        raise AssertionError(f"`{marker}` is not a marker of `{dag.dag_id}`. Markers: {quoted(sections) or 'none'}.")
    expected = {tasks} if isinstance(tasks, str) else set(tasks)
    differences = {"lacks": expected - sections[marker], "also holds": sections[marker] - expected}
    if told := [f"{verb} {quoted(task_ids)}" for verb, task_ids in differences.items() if task_ids]:
        raise AssertionError(f"The section of `{marker}` {' and '.join(told)}.")
