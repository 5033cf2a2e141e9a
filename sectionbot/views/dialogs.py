"""Draws the dialogs that only show a message."""

from sectionbot.views.blocks import Block, modal, section

TITLE = "sectionbot"
DONE = ":white_check_mark: Done."
RECEIVED = "The bot has your answer."
REQUESTED = "The bot has your request."
REPEATED = "This was already received."
WITHDRAWN = "Your approval is withdrawn."


def message_dialog(text: str) -> Block:
    return modal(TITLE, [section(text)])


def waiting_dialog() -> Block:
    return message_dialog(":hourglass_flowing_sand: Checking with Airflow…")


def repeated_dialog() -> Block:
    return message_dialog(REPEATED)
