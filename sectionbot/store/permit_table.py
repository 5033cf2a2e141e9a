"""The table of the failed sections that may, now or later, be cleared in Airflow."""

from datetime import datetime

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from sectionbot.sections.clearing import Clearing
from sectionbot.store.base import Base
from sectionbot.store.columns import Json


class PermitRow(Base):
    """It is deleted once no single approver can ever retry the offer."""

    __tablename__ = "permits"

    offer_id: Mapped[str] = mapped_column(ForeignKey("offers.id"), primary_key=True)
    dag_id: Mapped[str] = mapped_column(index=True)
    clearing: Mapped[Clearing | None] = mapped_column(Json(Clearing))
    """What a retry would clear. It is None when there can be none."""
    due_at: Mapped[datetime | None] = mapped_column(index=True)
    """The permit is next reviewed at this time. Without one, it waits for something to change."""
    terms: Mapped[str | None]
    """A hash of what the permit in Airflow was written for. It is None when Airflow holds no permit."""
