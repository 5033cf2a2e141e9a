"""Words the private message that replaces a dialog that Slack would not show."""

from sectionbot.views.blocks import Block, Message, escape, section

MOST_CHARACTERS = 2800


def unopened_message(slack_error: str, dialog: Block) -> Message:
    """A dialog that only reports is repeated, because a command such as `freeze` has already taken effect."""
    notice = f":warning: Slack would not open the dialog ({escape(slack_error)})."
    if "submit" in dialog:
        return Message(f"{notice} Try again in a moment.", [section(f"{notice} Try again in a moment.")])
    lines = [line for block in dialog["blocks"] for line in _text(block).splitlines()]
    shown: list[str] = []
    while lines and len("\n".join([*shown, lines[0]])) <= MOST_CHARACTERS:
        shown.append(lines.pop(0))
    report = "\n".join([*shown, *(["…"] if lines else [])])
    return Message(notice, [section(f"{notice} It says:"), *([section(report)] if report else [])])


def _text(block: Block) -> str:
    parts = [block.get("text"), *block.get("fields", ()), *block.get("elements", ())]
    return "\n".join(part["text"] for part in parts if part and part["type"] == "mrkdwn")
