"""The offers to retry a failed run."""
