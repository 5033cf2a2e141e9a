"""Works out what a clear does to the task loops of Airflow 3.4.

Airflow ends each pass of a loop with a gate task, which creates the next pass. Clearing a gate drops the later passes,
and the loop then goes on from there with all of its tasks.
"""

from collections.abc import Iterable
from typing import NamedTuple

from sectionbot.sections.graph import Graph
from sectionbot.sections.instances import Position


class Resumption(NamedTuple):
    after_pass: int
    passes_left: int
    """The loop makes at most this many further passes."""


def resumed_tasks(graph: Graph, cleared: Iterable[Position]) -> dict[str, Resumption]:
    """Returns every task of the loops that this clear sets going again, with the pass where its loop goes on."""
    loops: dict[str, Resumption] = {}
    for task_id, _, loop_pass in cleared:
        if task_id in graph and (gate := graph[task_id]).loop and gate.max_passes:
            here = Resumption(loop_pass, gate.max_passes - loop_pass)
            loops[gate.loop] = min(here, loops.get(gate.loop, here))
    return {task_id: resumption for loop, resumption in loops.items() for task_id in graph.tasks_in(loop)}
