"""Checks the sections of a parsed Dag, and puts the guard on their tasks."""

from airflow.sdk import DAG

from sectionbot.provider.guard import install_guard
from sectionbot.provider.layout import AuthoringError, Section, Task, find_sections
from sectionbot.provider.mistakes import find_mistakes
from sectionbot.provider.outputs import serve_values


def guard_sections(dag: DAG) -> list[Section]:
    """Airflow calls this for every Dag that it loads. Call it yourself only before `dag.test()`."""
    if not (sections := find_sections(dag)):
        return []
    if mistakes := list(find_mistakes(dag, sections)):
        raise AuthoringError("\n".join(mistakes))
    markers: dict[str, list[str]] = {}
    for section in sections:
        for task_id in section.tasks:
            markers.setdefault(task_id, []).append(section.marker)
    for task_id, controlling in markers.items():
        install_guard(dag.task_dict[task_id], tuple(controlling))
    serve_values(dag, [section.marker for section in sections])
    empty = {task_id for task_id in markers if dag.task_dict[task_id].inherits_from_empty_operator}
    for section in sections:
        for task_id in section.tasks & empty:
            if not dag.task_dict[task_id].downstream_task_ids <= section.tasks:
                _send_to_worker(dag.task_dict[task_id])
    return sections


def _send_to_worker(task: Task) -> None:
    """The scheduler passes an empty task without the guard. At a section's edge that would start what follows."""
    if task.is_mapped:
        task._is_empty = False
    else:
        task.inherits_from_empty_operator = False
