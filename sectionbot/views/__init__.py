"""Turns values into Block Kit and sentences. All wording lives here."""
