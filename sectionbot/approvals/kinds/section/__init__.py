"""The offers that markers make."""
