"""Commands that an operator runs on the bot's host, without Slack."""
