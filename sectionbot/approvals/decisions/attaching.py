"""Makes evidence of the files in a submitted dialog."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from sectionbot.approvals.context import Context
from sectionbot.approvals.decisions.approval import Approval
from sectionbot.approvals.decisions.voting import check_typing
from sectionbot.approvals.directory import FileNotRead
from sectionbot.approvals.refusals import UnknownOffer, UnusableFile
from sectionbot.policies.evidence import LARGEST_FILE, EvidenceFile, Upload, without_copies
from sectionbot.policies.refusals import Refusal


async def with_evidence(
    context: Context, user_id: str, approval: Approval, uploads: Sequence[Upload], *, whole_policy: bool = False
) -> Approval | Refusal:
    """The typing is checked first, because a download can outlast the time in which Slack marks a mistake."""
    if not uploads:
        return approval
    if (offer := await context.offer(approval.offer_id)) is None:
        return UnknownOffer()
    if mistake := await check_typing(context, offer, user_id, approval, whole_policy=whole_policy):
        return mistake
    files = await read_evidence(context, uploads)
    return files if isinstance(files, Refusal) else replace(approval, evidence=files)


async def read_evidence(context: Context, uploads: Sequence[Upload]) -> tuple[EvidenceFile, ...] | Refusal:
    """A vote is taken with all its files or not at all, so that the log never names a file without its hash."""
    for upload in uploads:
        if upload.size > LARGEST_FILE:
            return UnusableFile(upload.name, f"It is larger than {LARGEST_FILE // 1_000_000} MB.")
        if upload.size == 0:
            return UnusableFile(upload.name, "It is empty.")
    read = await asyncio.gather(*(_read(context, upload) for upload in uploads))
    refusal = next((each for each in read if isinstance(each, Refusal)), None)
    return refusal or without_copies(each for each in read if isinstance(each, EvidenceFile))


async def _read(context: Context, upload: Upload) -> EvidenceFile | UnusableFile:
    try:
        return EvidenceFile(upload.name, upload.size, await context.directory.sha256_of(upload), upload.link)
    except FileNotRead as error:
        return UnusableFile(upload.name, str(error))
