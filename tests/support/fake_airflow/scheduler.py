"""Airflow's scheduler, with the marker and the guard, as far as the bot can tell them from outside."""

from dataclasses import replace

from sectionbot.forms.params import form_of
from sectionbot.sections.manifest import MANIFEST_ID_KEY, MANIFEST_KEY, RELEASE_KEY, SKIP_KEY, TABLES_KEY, Manifest
from sectionbot.sections.states import BROKEN, FINISHED, lets_run
from sectionbot.sections.tables import tables_to_json
from sectionbot.sections.tabulating import as_table


def step(run):
    if run.state == "queued":
        return _start(run)
    if run.state != "running":
        return False
    before = run.states
    for instance in run.instances.values():
        if instance.state == "running" and not instance.is_among(run.hanging):
            _end(run, instance)
        elif instance.state == "restarting":
            run.next_attempt(instance)
    if not run.dag.paused:
        for instance in run.instances.values():
            if instance.state is None and (state := _next_state(run, instance)):
                _enter(run, instance, state)
    if all(instance.state in FINISHED for instance in run.instances.values()):
        graph = run.dag.graph
        work = [node.task_id for node in graph.nodes if not node.teardown]
        leaves = run.select(*(task for task in work if all(graph[c].teardown for c in graph.downstream(task))))
        run.state = "failed" if any(leaf.state in BROKEN for leaf in leaves) else "success"
        run.end_date = run.updated_at = run.clock.stamp()
    return run.states != before


def _start(run):
    dag = run.dag
    if dag.paused or sum(other.state == "running" for other in dag.runs.values()) >= dag.max_active_runs:
        return False
    run.state = "running"
    run.start_date = run.updated_at = run.clock.stamp()
    run.add_new_tasks()
    for instance in run.instances.values():
        if instance.task_id not in dag.tasks:
            run.move(instance, "removed")
        elif instance.state is None and not run.commit:
            instance.dag_version = dag.versions[-1]
    return True


def _related(run, instance, task_ids):
    share_index = run.dag.graph.share_index
    return [
        other
        for other in run.select(*task_ids)
        if other.map_index == instance.map_index or not share_index(other.task_id, instance.task_id)
    ]


def _next_state(run, instance):
    node = run.dag.graph[instance.task_id]
    parents = _related(run, instance, node.upstream)
    states = {parent.state for parent in parents}
    if not states <= FINISHED:
        return None
    for parent in parents:
        if node.task_id in (run.xcom(SKIP_KEY, parent.task_id, parent.map_index) or {}).get("skipped", ()):
            return "skipped"
    if not parents or lets_run(node.trigger_rule, states):
        return "running"
    return "upstream_failed" if states & BROKEN else "skipped"


def _enter(run, instance, state):
    run.move(instance, state)
    if state != "running":
        return
    instance.try_number = instance.try_number + 1 if run.dag.airflow.is_before(3, 4) else max(1, instance.try_number)
    instance.queued_when = instance.start_date
    run.xcoms = {key: value for key, value in run.xcoms.items() if key[:2] != (instance.task_id, instance.map_index)}
    if held := _guard(run, instance):
        run.move(instance, held)
    elif not run.dag.graph[instance.task_id].bounds:
        run.executed.append(instance.name)


def _guard(run, instance):
    for marker in _related(run, instance, run.dag.graph.markers_of(instance.task_id)):
        if marker.state in BROKEN:
            return "failed"
        release = run.xcom(RELEASE_KEY, marker.task_id, marker.map_index) or {}
        is_current = release.get("manifest_id") == run.xcom(MANIFEST_ID_KEY, marker.task_id, marker.map_index)
        if marker.state != "success" or not is_current or instance.task_id not in release.get("tasks", ()):
            return "skipped"
    return None


def _end(run, instance):
    if run.dag.tasks[instance.task_id].waits(run, instance):
        return
    if instance.is_among(run.failing):
        run.move(instance, "failed")
        return
    if run.dag.graph[instance.task_id].bounds:
        _offer(run, instance)
    run.move(instance, "success")


def _offer(run, instance):
    def rendered(text):
        return text and text.replace("{map_index}", str(instance.map_index))

    marker = replace(run.dag.tasks[instance.task_id], **run.marker)
    tables = {name: table for name, value in marker.details.items() if (table := as_table(name, value))}
    manifest = Manifest(
        id=run.clock.new_id(),
        marker=instance.task_id,
        label=rendered(marker.label) or instance.task_id,
        graph=run.dag.graph,
        details={name: tables[name].summary if name in tables else rendered(v) for name, v in marker.details.items()},
        table_hashes={name: table.sha256 for name, table in tables.items()},
        subject=rendered(marker.subject),
        announce=marker.announce,
        requested_by=tuple(marker.requested_by),
        rerun=tuple(marker.rerun),
        form=form_of(marker.inputs),
    )
    values = {
        MANIFEST_KEY: manifest.to_json(),
        MANIFEST_ID_KEY: manifest.id,
        SKIP_KEY: {"skipped": sorted(manifest.section)},
        **({TABLES_KEY: tables_to_json(tables)} if tables else {}),
    }
    for key, value in values.items():
        run.set_xcom(key, value, instance.task_id, instance.map_index)
    for task in _related(run, instance, manifest.section):
        if task.state is None:
            run.move(task, "skipped")
