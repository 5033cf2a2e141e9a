"""Finds Chromium on the PATH, and sets it to talk to nothing but the page under test."""

import shutil

FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
    "--no-proxy-server",
]


def launch_options():
    """Returns the keyword arguments for Playwright's `chromium.launch`."""
    found = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not found:
        raise RuntimeError("The browser tests need chromium on the PATH: scripts/test installs it.")
    return {"executable_path": found, "args": FLAGS}
