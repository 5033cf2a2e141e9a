"""What `sectionbot restored` does."""

from sectionbot.approvals.restoring import void_what_was_pending
from sectionbot.bot.settings import Settings
from sectionbot.bot.wiring import WITHOUT_SLACK, open_desk
from sectionbot.errors import SectionbotError
from sectionbot.store.claim import claim_on


async def after_restore(settings: Settings) -> int:
    without_airflow = settings.model_copy(update={"airflow": {}})
    async with open_desk(lambda: without_airflow, WITHOUT_SLACK) as desk:
        await desk.database.migrate()
        claim = claim_on(desk.database)
        if not await claim.take():
            raise SectionbotError("A sectionbot is using this database. Stop it, wait 10 seconds, and try again.")
        try:
            return await void_what_was_pending(desk)
        finally:
            await claim.give_up()
