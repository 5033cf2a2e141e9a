"""Draws the time that approvers choose for the start."""

from datetime import datetime

from sectionbot.views import ids
from sectionbot.views.blocks import Block, field, moment, option, section

_HINT = "By your own clock. Every rule is checked again then. A freeze or a closed window delays it further."
_REMOVE = option("Remove the time", ids.NO_TIME)


def time_blocks(not_before: datetime | None, *, is_overridden: bool = False) -> list[Block]:
    overridden = ". Breaking glass does not wait for it." if is_overridden else ""
    return [section(f":alarm_clock: *Not before* {moment(not_before)}{overridden}")] if not_before else []


def time_inputs(not_before: datetime | None) -> list[Block]:
    initial = {"initial_date_time": int(not_before.timestamp())} if not_before else {}
    picker = field(ids.NOT_BEFORE, "Not before", {"type": "datetimepicker", **initial}, optional=True, hint=_HINT)
    # Slack does not say whether a picker with a time can be emptied.
    remove = field(ids.NO_TIME, "Or start without waiting", {"type": "checkboxes", "options": [_REMOVE]}, optional=True)
    return [picker, remove] if not_before else [picker]
