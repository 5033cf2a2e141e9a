"""This package says what a release would run, and has the steps that release, follow, retry and stop a section."""
