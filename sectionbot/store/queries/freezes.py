"""Loading incident freezes."""

from datetime import datetime

from sqlalchemy import select
from sqlalchemy.ext.asyncio import AsyncSession

from sectionbot.store.base import NOW
from sectionbot.store.tables import IncidentFreeze

IS_ACTIVE = IncidentFreeze.ends_at > NOW
_ACTIVE = select(IncidentFreeze).where(IS_ACTIVE)


async def active_freezes(session: AsyncSession, now: datetime) -> list[IncidentFreeze]:
    """Returns the oldest first."""
    freezes = await session.scalars(_ACTIVE, {"now": now})
    return sorted(freezes, key=lambda freeze: freeze.id)
