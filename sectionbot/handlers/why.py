"""Handles `/section why`."""

from sectionbot.approvals.search.visibility import Viewer
from sectionbot.approvals.search.why.asker import Asker
from sectionbot.approvals.search.why.chain import diagnose
from sectionbot.handlers.command_text import BadCommand
from sectionbot.handlers.interaction import Responder
from sectionbot.views.blocks import Block
from sectionbot.views.why import USAGE, why_dialog


async def why(responder: Responder, viewer: Viewer, words: list[str]) -> Block:
    if not words:
        raise BadCommand(USAGE)
    asker = await Asker.in_slack(responder.context, viewer)
    return why_dialog(await diagnose(asker, words[0], " ".join(words[1:]) or None), responder.links)
