"""This package defines the commands. Their logic lives in the other packages."""
