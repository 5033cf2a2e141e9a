"""Draws the dialogs that only show a message."""

from sectionbot.views.blocks import (
    Block,
    modal,
    section,
)

TITLE = "On-demand section"


def message_dialog(text: str) -> Block:
    return modal(TITLE, [section(text)])


def waiting_dialog() -> Block:
    return message_dialog(":hourglass_flowing_sand: Checking with Airflow…")


def done_dialog() -> Block:
    return message_dialog(":white_check_mark: Done. The card shows where it stands.")


def repeated_dialog() -> Block:
    return message_dialog("This was already received. The card shows where it stands.")


def withdrawn_dialog() -> Block:
    return message_dialog("Your approval is withdrawn.")
