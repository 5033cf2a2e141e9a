"""The connection to Slack: the Web API, the workspace's people and channels, and incoming requests."""
