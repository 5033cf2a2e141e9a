"""Gives tasks the values that were approved. They come from the release record, never from an XCom of their own."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from airflow.sdk import DAG
from airflow.sdk.bases.xcom import BaseXCom
from airflow.sdk.definitions.xcom_arg import PlainXComArg
from airflow.sdk.exceptions import AirflowSkipException

from sectionbot.provider.guard import check_released, guarding_markers
from sectionbot.provider.layout import AuthoringError, Task, descendants, quoted
from sectionbot.provider.markers import MarkerView
from sectionbot.provider.releases import values_of

ALL_VALUES = BaseXCom.XCOM_RETURN_KEY


class MarkerOutput(PlainXComArg):
    """The output of a marker with `inputs`: a dict of all the values, or one of them by its name."""

    def __getitem__(self, item: str) -> "MarkerOutput":
        marker: Task = self.operator
        if self.key != ALL_VALUES or item not in marker.inputs:
            raise AuthoringError(f"The marker `{marker.task_id}` has no input `{item}`, only {quoted(marker.inputs)}.")
        return MarkerOutput(operator=marker, key=item)

    def resolve(self, context: Mapping[str, Any]) -> Any:
        return _approved(context, MarkerView.of(context["ti"], self.operator.task_id), self.key)


def serve_values(dag: DAG, marker_ids: list[str]) -> None:
    """Makes `ti.xcom_pull()` return the values of these markers, in every task after them."""
    after: dict[str, list[str]] = {}
    for marker_id in marker_ids:
        marker: Task = dag.task_dict[marker_id]
        for task_id in descendants(dag, marker_id) if marker.inputs else ():
            after.setdefault(task_id, []).append(marker_id)
    for task_id, before in after.items():
        task = dag.task_dict[task_id]
        # A worker copies a plain task, and passes the copy to this method. It does not copy a mapped task.
        name = "render_template_fields" if task.is_mapped else "_do_render_template_fields"
        render = getattr(task, name)
        plain = render.plain if isinstance(render, _RenderingWithValues) else render
        setattr(task, name, _RenderingWithValues(plain, tuple(before), 0 if task.is_mapped else 2))


@dataclass(frozen=True)
class _RenderingWithValues:
    """Rendering is the first thing that a worker does with a task, even before the guard."""

    plain: Callable[..., None]
    markers: tuple[str, ...]
    place_of_context: int

    def __call__(self, *args: Any, **kwargs: Any) -> None:
        context = kwargs["context"] if "context" in kwargs else args[self.place_of_context]
        # Airflow comes here again for each nested object that has template fields.
        if (ti := context.get("ti")) and "xcom_pull" not in vars(ti):
            views = MarkerView.keep(ti, self.markers)
            guards = guarding_markers(ti.task.dag.task_dict[ti.task_id])
            # A locked task ends here, or Airflow would log its skip as an error in a template.
            if any(None in view.releases for marker, view in views.items() if marker in guards):
                check_released(context, guards)
            vars(ti)["xcom_pull"] = _pulling_values(context, views)
        self.plain(*args, **kwargs)


def _pulling_values(context: Mapping[str, Any], views: Mapping[str, MarkerView]) -> Callable[..., Any]:
    ti = context["ti"]

    def xcom_pull(task_ids: Any = None, dag_id: Any = None, key: str = ALL_VALUES, *args: Any, **kwargs: Any) -> Any:
        def pull(wanted: Any) -> Any:
            return type(ti).xcom_pull(ti, wanted, dag_id, key, *args, **kwargs)

        def is_value(task_id: Any) -> bool:
            this_run = dag_id in (None, ti.dag_id) and kwargs.get("run_id") in (None, ti.run_id)
            return this_run and task_id in views and key in (ALL_VALUES, *ti.task.dag.task_dict[task_id].inputs)

        def value(task_id: Any) -> Any:
            index = kwargs.get("map_indexes")
            # A template may name its own index even where the marker is not mapped.
            names_one = isinstance(index, int) and views[task_id].map_index != -1
            view = MarkerView(ti.dag_id, ti.run_id, task_id, index) if names_one else views[task_id]
            return _approved(context, view, key)

        if task_ids is None or isinstance(task_ids, str):
            return value(task_ids) if is_value(task_ids) else pull(task_ids)
        task_ids = list(task_ids)
        if not any(map(is_value, task_ids)):
            return pull(task_ids)
        return [value(each) if is_value(each) else pull(each) for each in task_ids]

    return xcom_pull


def _approved(context: Mapping[str, Any], view: MarkerView, key: str) -> Any:
    """A task that follows all the indexes of a mapped marker gets a list."""
    ti, found = context["ti"], []
    marker = ti.task.dag.task_dict[view.task_id]
    for release in view.releases_for(ti.task.dag, ti.task_id):
        if release is None:
            raise AirflowSkipException(f"The section of `{view.task_id}` is not released, so it has no values yet.")
        values = values_of(marker, release)
        found.append(values if key == ALL_VALUES else values[key])
    return found if view.map_index is None else found[0]
