"""The names by which Slack hands buttons, dialogs and inputs back to the handlers."""

from pydantic import AwareDatetime, BaseModel, ConfigDict

APPROVE = "approve"
BREAK_GLASS = "break_glass"
WITHDRAW = "withdraw"
RETRY = "retry"
NEWEST_CODE = "newest_code"
OWN_CODE = "own_code"
PREVIOUS_PAGE = "previous_page"
NEXT_PAGE = "next_page"
COMMAND = "command"
"""A button that stands for a typed command. Its action id may go on after this, to be unique in its block."""
PICK = "pick"
APPROVE_MANY = "approve_many"
HOME_FILTER = "home_filter"
HOME_REFRESH = "home_refresh"
# Reject, stop, offer again and review go by the values of `decisions.actions.Action`.

REASON = "reason"
CONFIRMATION = "confirmation"
PROTECT = "protect"
INSTANCES = "instances"
NEWEST = "newest"
OFFERS = "offers"
ALL_OFFERS = "all_offers"


class DialogKey(BaseModel):
    """What a dialog is about. It travels in `private_metadata`."""

    model_config = ConfigDict(frozen=True)

    offer_id: str
    fingerprint: str = ""
    breaks_glass: bool = False
    newest_code: bool = False
    shown_at: AwareDatetime | None = None


class Request(BaseModel):
    """A command, typed or behind a button. Whose it is, and what they may see, is decided anew each time."""

    model_config = ConfigDict(frozen=True)

    text: str
    page: int = 0
    picked: str | None = None
    """The offer or freeze that was chosen among those that `text` matches."""
    card_id: str | None = None
    """Only the offers of this summary card."""
    search: str = ""

    def but(self, **changes: object) -> "Request":
        return self.model_copy(update=changes)

    @property
    def packed(self) -> str:
        return self.model_dump_json(exclude_defaults=True)
