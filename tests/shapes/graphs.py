"""Seeded random Dags. What each marker controls is worked out here apart from the product, to check it against."""

import random
from dataclasses import dataclass, field
from itertools import pairwise

RULES = [
    *["all_success"] * 8,
    *["none_failed", "all_done", "one_success"] * 2,
    "none_failed_min_one_success",
    "all_done_min_one_success",
    "none_skipped",
    "all_skipped",
    "one_done",
    "one_failed",
    "all_failed",
    "always",
]
KINDS = [*["work"] * 8, *["marker", "mapped", "setup", "loop"] * 2, "empty", "branch", "short", "group"]
LOGICAL_DATE = "2020-03-01T00:00:00Z"
OUTSIDE_THE_RUN = ["start_date=datetime(2020, 6, 1)", "end_date=datetime(2020, 1, 1)"]
DOINGS = [*[None] * 8, "flaky", "fail", "skip"]

HELPERS = """

@task
def act(does=None, x=None):
    ti = get_current_context()["ti"]
    name = ti.task_id + (f"[{ti.map_index}]" if ti.map_index >= 0 else "") + loop_pass()
    first_time = (record(ti, loop_pass()) / "record").read_text().split().count(name) == 1
    if does == "fail" or (does == "flaky" and first_time and ti.map_index <= 0 and loop_pass() != "@1"):
        raise RuntimeError("fails")
    if does == "skip":
        raise AirflowSkipException("skips")
    return [1, 2]


@task.branch
def branch(ti=None):
    record(ti)
    return sorted(ti.task.downstream_task_ids)[:1]


@task.short_circuit
def short(ti=None):
    record(ti)
    return False
"""


@dataclass
class Task:
    id: str
    kind: str
    upstream: list[str] = field(default_factory=list)
    rule: str = "all_success"
    does: str | None = None
    over: str | None = None  # the task whose output it or its group is mapped over; None for a literal
    group: str | None = None
    loop: str | None = None
    dates: str = ""  # an argument that leaves it out of the run
    children_only: bool = False
    until: list[str] = field(default_factory=list)


class RandomDag:
    def __init__(self, seed):
        self._random = random.Random(seed)
        self.tasks = {}
        while not self._is_valid():
            self._draw()
        self.fail_fast, self.times_out = seed % 4 == 1, seed % 4 == 2
        if self.fail_fast:
            for task in self.tasks.values():
                task.rule = "all_success"  # Airflow allows no other rule with fail_fast.
        if seed % 2:
            self._date_a_last_task()

    @property
    def arguments(self):
        return f"fail_fast={self.fail_fast}, dagrun_timeout={'timedelta(hours=1)' if self.times_out else None}"

    @property
    def markers(self):
        return [task for task in self.tasks.values() if task.kind == "marker"]

    def section(self, marker):
        inside = {marker.id}
        for task in self.tasks.values():
            parents = {marker.id} if marker.children_only else inside
            if task.id not in marker.until and parents.intersection(task.upstream):
                inside.add(task.id)
        return {each for each in inside - {marker.id} if self.tasks[each].kind != "teardown"}

    def descendants(self, task_id):
        found = {task_id}
        for task in self.tasks.values():
            if found.intersection(task.upstream):
                found.add(task.id)
        return found - {task_id}

    @property
    def body(self):
        lines, written = [], set()
        for task in self.tasks.values():
            if task.kind == "loop_gate":
                lines += self._loop_lines(task)
            elif task.loop:
                continue
            elif task.group is None:
                lines.append(f"{task.id} = {self._call(task)}")
            elif task.group not in written:
                written.add(task.group)
                members = [each for each in self.tasks.values() if each.group == task.group]
                lines += ["@task_group(prefix_group_id=False)", f"def {task.group}(x):"]
                lines.append(f"    global {', '.join(each.id for each in members)}")
                lines += [f"    {each.id} = {self._call(each)}" for each in members]
                lines += [f"    {each.upstream[0]} >> {each.id}" for each in members[1:]]
                lines.append(f"{task.group}.expand(x={task.over or [1, 2]})")
        for task in self.tasks.values():
            around = task.group or task.loop
            outer = (each for each in task.upstream if not around or around not in self._groups_of(each))
            lines += [f"{parent} >> {task.id}" for parent in outer]
        return "\n".join(lines)

    def _groups_of(self, task_id):
        return self.tasks[task_id].group, self.tasks[task_id].loop

    def _loop_lines(self, gate):
        """Airflow names the gate after the `until` function."""
        members = [each for each in self.tasks.values() if each.loop == gate.loop and each is not gate]
        return [
            "@task_group(prefix_group_id=False)",
            f"def {gate.loop}():",
            f"    global {', '.join(each.id for each in members)}",
            *(f"    {each.id} = {self._call(each)}" for each in members),
            *(f"    {one.id} >> {other.id}" for one, other in pairwise(members)),
            f"def {gate.id}(loop):",
            "    return loop.index == 2",
            f"{gate.id} = {gate.loop}.loop(max_iterations=3, until={gate.id}).dag.get_task({gate.id!r})",
        ]

    def _call(self, task):
        common = f"task_id={task.id!r}, trigger_rule={task.rule!r}"
        common += f", {task.dates}" if task.dates else ""
        match task.kind:
            case "marker":
                return f"marker({common}, until={task.until}, ignore_downstream_trigger_rules={not task.children_only})"
            case "empty":
                return f"EmptyOperator({common})"
            case "branch" | "short":
                return f"{task.kind}.override({common})()"
            case "mapped":
                return f"act.override({common}).partial(does={task.does!r}).expand(x={task.over or [1, 2]})"
            case "setup" | "teardown":
                return f"act.override({common})().as_{task.kind}()"
        return f"act.override({common})({task.does!r})"

    def _draw(self):
        self.tasks = {}
        kinds = self._random.choices(KINDS, k=self._random.randint(3, 6))
        kinds.insert(self._random.randint(0, 2), "marker")
        for kind in kinds:
            if kind == "group":
                self._add_group()
            elif kind == "loop":
                self._add_loop()
            else:
                self._add(kind, self._parents())
        for setup in [task for task in self.tasks.values() if task.kind == "setup"]:
            if (later := self._parent_ids(sorted(self.descendants(setup.id)))) and self._random.random() < 0.85:
                teardown = self._add("teardown", [setup.id, self._random.choice(later)])
                if self._random.random() < 0.3:
                    self._add("work", [teardown.id])
        for marker in self.markers:
            self._bound(marker)

    def _parent_ids(self, task_ids):
        """A task outside a loop can depend only on the loop's gate."""
        return [each for each in task_ids if not self.tasks[each].loop or self.tasks[each].kind == "loop_gate"]

    def _parents(self):
        ids = self._parent_ids(self.tasks)
        if not ids or self._random.random() < 0.1:
            return []
        return sorted({self._random.choice(ids[-2:]), *self._random.sample(ids, self._random.choice([0, 0, 1]))})

    def _add(self, kind, upstream, group=None, loop=None):
        task = Task(f"{kind}{len(self.tasks)}", kind, upstream, group=group, loop=loop)
        if kind == "mapped":
            self._map(task)
        after_setup = any(self.tasks[parent].kind == "setup" for parent in task.upstream)
        has_fixed_rule = kind in ("teardown", "loop_gate") or after_setup
        if task.upstream and not has_fixed_rule:
            rules = [rule for rule in RULES if rule != "always" or not (group or loop or kind == "mapped")]
            task.rule = self._random.choice(rules)
        if kind in ("work", "mapped"):
            task.does = self._random.choice(DOINGS)
        self.tasks[task.id] = task
        return task

    def _add_group(self):
        group = f"group{len(self.tasks)}"
        first = previous = self._add("work", self._parents(), group)
        self._map(first)
        for kind in self._random.choices(["work", "work", "marker", "empty"], k=self._random.randint(1, 3)):
            previous = self._add(kind, [previous.id], group)

    def _add_loop(self):
        loop, upstream = f"loop{len(self.tasks)}", self._parents()
        body = self._random.choices(["work", "work", "mapped", "empty"], k=self._random.randint(1, 2))
        for kind in [*body, "loop_gate"]:
            upstream = [self._add(kind, upstream, loop=loop).id]

    def _map(self, task):
        sources = [each.id for each in self.tasks.values() if each.kind == "work" and not (each.group or each.loop)]
        if sources and self._random.random() < 0.6:
            task.over = self._random.choice(sources)
            task.upstream = sorted({*task.upstream, task.over})

    def _bound(self, marker):
        later = self.descendants(marker.id)
        choice = self._random.random()
        marker.children_only = choice < 0.25
        if later and choice > 0.75:
            marker.until = [self._random.choice(sorted(later))]
        for task in self.tasks.values():
            is_alert = task.rule in ("one_failed", "all_failed") and not later.issuperset(task.upstream)
            if is_alert and task.id in self.section(marker):
                marker.until.append(task.id)

    def _date_a_last_task(self):
        """A task after a missing one would end the run in a deadlock, so only a last task gets dates."""
        plain = (task for task in self.tasks.values() if task.kind == "work" and not (task.group or task.loop))
        if last := [task for task in plain if not self.descendants(task.id)]:
            self._random.choice(last).dates = self._random.choice(OUTSIDE_THE_RUN)

    def _is_valid(self):
        return bool(self.markers) and all(self.section(marker) for marker in self.markers)
