"""Words what is left of a card or an announcement in the channel that it has moved from."""

from sectionbot.views.blocks import Message, section

# The new channel may be private, so neither it nor the offer is named.
_TEXT = "This message has moved to another channel. If you may see the offer, `/section status` finds it."
MOVED = Message(_TEXT, [section(f":arrow_right: {_TEXT}")])
