"""Health checks, metrics, logs and alerts for the operators."""
