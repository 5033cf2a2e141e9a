"""`/section freeze` and `/section unfreeze`."""

from sectionbot.approvals.context import Context
from sectionbot.approvals.decisions import freezes
from sectionbot.approvals.search.visibility import Viewer
from sectionbot.handlers.command_text import parse_freeze, split_patterns, unquoted
from sectionbot.views.blocks import Block
from sectionbot.views.freezes import freeze_dialog, unfreeze_dialog


async def freeze(context: Context, viewer: Viewer, text: str) -> Block:
    order = parse_freeze(text, freezes.LONGEST)
    return freeze_dialog(await freezes.freeze(context, viewer, order.patterns, order.length, order.reason))


async def unfreeze(context: Context, viewer: Viewer, text: str, picked: str | None) -> Block:
    patterns, reason = split_patterns(text)
    result = None
    if patterns:
        only = int(picked) if picked else None
        result = await freezes.unfreeze(context, viewer, patterns, unquoted(reason) or None, only)
    return unfreeze_dialog(result, await freezes.current_freezes(context, viewer))
