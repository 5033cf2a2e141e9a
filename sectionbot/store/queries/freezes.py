"""Loading incident freezes."""

from datetime import datetime

from sqlalchemy import select
from sqlalchemy.ext.asyncio import AsyncSession

from sectionbot.store.tables import IncidentFreeze


async def active_freezes(session: AsyncSession, now: datetime) -> list[IncidentFreeze]:
    """Returns the oldest first."""
    freezes = await session.scalars(select(IncidentFreeze).where(IncidentFreeze.ends_at > now))
    return sorted(freezes, key=lambda freeze: freeze.id)
