"""What `sectionbot restored` does."""

from sectionbot.approvals.upkeep.restores import void_what_was_pending
from sectionbot.bot.config.settings import Settings
from sectionbot.bot.wiring import WITHOUT_SLACK, open_context
from sectionbot.errors import SectionbotError
from sectionbot.store.claim import claim_on


async def after_restore(settings: Settings) -> int:
    without_airflow = settings.model_copy(update={"airflow": {}})
    async with open_context(lambda: without_airflow, WITHOUT_SLACK) as context:
        await context.database.migrate()
        claim = claim_on(context.database)
        if not await claim.take():
            raise SectionbotError("A sectionbot is using this database. Stop it, wait 10 seconds, and try again.")
        try:
            return await void_what_was_pending(context)
        finally:
            await claim.give_up()
