"""The queries that the bot's loops and the approvals share."""
