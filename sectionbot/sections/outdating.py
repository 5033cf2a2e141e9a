"""Finds a marker's ancestors that ran again. They outdate its offer, because they may have changed its inputs."""

from sectionbot.airflow_client.models import TaskInstance
from sectionbot.sections import states
from sectionbot.sections.address import MarkerAddress
from sectionbot.sections.instances import InstanceIndex, began, is_later
from sectionbot.sections.manifest import Manifest


def ancestors_run_again(
    index: InstanceIndex, address: MarkerAddress, manifest: Manifest, marker: TaskInstance
) -> tuple[str, ...]:
    graph = manifest.graph
    ancestors = graph.ancestors(manifest.marker)
    overtaken = set(manifest.unfinished_ancestors)
    watched = (task_id for task_id in graph.order if task_id in ancestors and not graph[task_id].setup)
    changed = (
        instance.task_id
        for instance in index.around(graph, address, watched)
        if _ran_again(instance, marker, graph[instance.task_id].retries, overtaken=instance.task_id in overtaken)
    )
    return tuple(dict.fromkeys(changed))


def _ran_again(ancestor: TaskInstance, marker: TaskInstance, retries: int, *, overtaken: bool) -> bool:
    was_cleared = ancestor.max_tries > retries  # A clear adds the tries used so far to max_tries.
    began_later = is_later(began(ancestor), began(marker))
    if overtaken:
        # The marker finished before this ancestor did, so only a clear shows a second execution.
        return was_cleared and (began_later or ancestor.state is None)
    if ancestor.state not in states.FINISHED:
        return True
    # A first execution can also fit between the marker's being queued and its start.
    return began_later and (was_cleared or is_later(began(ancestor), marker.start_date))
