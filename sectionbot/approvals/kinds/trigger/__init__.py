"""The offers to start a new run of a Dag."""
