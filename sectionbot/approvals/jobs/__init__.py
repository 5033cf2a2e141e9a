"""Running an intent, and resuming one that was cut off."""
