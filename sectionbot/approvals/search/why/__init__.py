"""Why a run has no card: the chain from the Dag to Slack is followed to its first broken link."""
