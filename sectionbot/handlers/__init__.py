"""Each Slack listener acknowledges a request, parses it, calls `approvals` and shows the result."""
