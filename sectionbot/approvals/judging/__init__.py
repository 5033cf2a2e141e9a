"""Gathering what the gate needs to know about an offer, and asking it."""
