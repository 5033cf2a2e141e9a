"""What a release would run."""

from collections.abc import Sequence

from sectionbot.sections import warnings
from sectionbot.sections.preview import Line, Preview
from sectionbot.text import listed
from sectionbot.views.blocks import Block, code, counted, escape, section

INDENT = "\u2003"
DEEPEST_INDENT = 4
ROWS_ON_A_CARD = 8
ROWS_A_PAGE = 40
CHARACTERS_A_BLOCK = 2900


def word_line(line: Line) -> str:
    """In plain text, for the audit log and the terminal."""
    return _name(line, line.task_id) + _width(line) + _remarks(line)


def preview_rows(lines: Sequence[Line]) -> list[str]:
    """One row of mrkdwn for each task, under a row for each task group that it opens."""
    rows: list[str] = []
    groups: tuple[str, ...] = ()
    after_section = False
    for line in lines:
        if line.after_section and not after_section:
            rows.append("_Then, once that has succeeded:_" if rows else "_To run again:_")
            groups, after_section = (), True
        for depth, group in enumerate(line.groups):
            if groups[: depth + 1] != line.groups[: depth + 1]:
                rows.append(f"{_indent(depth)}▾ {escape(_within(group, line.groups[:depth]), 100)}")
        groups = line.groups
        name = code(_name(line, _within(line.task_id, groups)))
        rows.append(f"{_indent(len(groups))}• {name}{_width(line)}{_escaped_remarks(line)}")
    return rows


def _escaped_remarks(line: Line) -> str:
    return f" {escape(remarks)}" if (remarks := _remarks(line)) else ""


def preview_title(lines: Sequence[Line]) -> str:
    running = [line for line in lines if not line.waits_for]
    if not running:
        return "*Nothing runs yet*"
    at_least = "at least " if any(line.width is None for line in running) else ""
    return f"*Will run {at_least}{counted(sum(1 if each.width is None else each.width for each in running), 'task')}*"


def short_preview(lines: Sequence[Line]) -> Block:
    rows = listed(preview_rows(lines), str, most=ROWS_ON_A_CARD, room=1500, joint="\n")
    return section(f"{preview_title(lines)}\n{rows}".strip())


def preview_pages(lines: Sequence[Line]) -> list[list[Block]]:
    rows = preview_rows(lines)
    pages = [rows[start : start + ROWS_A_PAGE] for start in range(0, len(rows), ROWS_A_PAGE)] or [[]]
    return [[section(text) for text in _packed([preview_title(lines), *page])] for page in pages]


def preview_cautions(preview: Preview) -> list[str]:
    """As mrkdwn."""
    cautions = [escape(word_warning(warning), 700) for warning in preview.warnings]
    if preview.failed_tasks:
        names = listed(preview.failed_tasks, lambda instance: code(instance.label, 100), room=600)
        cautions.insert(0, f"*Failed in this run:* {names}")
    return cautions


def word_warning(warning: warnings.PreviewWarning) -> str:
    match warning:
        case warnings.DagPaused():
            return "The Dag is paused. The section will not start until somebody unpauses it in Airflow."
        case warnings.DagStale():
            return "Airflow cannot load the Dag. The section will not start until its file is mended."
        case warnings.ActiveRunsFull():
            limit = warning.max_active_runs
            return f"The Dag is at its max_active_runs of {limit}. The section will wait for another run to end."
        case warnings.BackfillPaused():
            return "This run's backfill is paused. The section will not start until it is resumed."
        case warnings.BackfillCancelled():
            return "This run's backfill was cancelled, so Airflow will never start the section. Start a new run."
    text = (
        f"The Dag's code has changed since this run: version {warning.version} will run, not {warning.offered_version}."
    )
    if warning.new_tasks:
        text += f" New tasks: {listed(warning.new_tasks, str, room=200)}. Those inside a section stay locked."
    if warning.removed_tasks:
        text += f" Removed: {listed(warning.removed_tasks, str, room=200)}."
    return text


def _packed(rows: list[str]) -> list[str]:
    texts = [rows[0]]
    for row in rows[1:]:
        if len(texts[-1]) + len(row) < CHARACTERS_A_BLOCK:
            texts[-1] += f"\n{row}"
        else:
            texts.append(row)
    return texts


def _indent(depth: int) -> str:
    return INDENT * min(depth, DEEPEST_INDENT)


def _within(name: str, groups: tuple[str, ...]) -> str:
    return name.removeprefix(f"{groups[-1]}.") if groups else name


def _name(line: Line, task: str) -> str:
    return f"{task}[{listed(line.map_indexes, str, most=8)}]" if line.map_indexes else task


def _width(line: Line) -> str:
    if not line.mapped or line.map_indexes:
        return ""
    return " × ?" if line.width is None else f" × {line.width:,}"


def _remarks(line: Line) -> str:
    remarks = {
        "width known once it runs": line.width is None,
        "runs again": line.runs_again,
        "only if something fails": line.on_failure,
        f"still waits for {listed(line.waits_for, str, most=3, room=150)}": bool(line.waits_for),
    }
    said = "; ".join(remark for remark, applies in remarks.items() if applies)
    return f" ({said})" if said else ""
