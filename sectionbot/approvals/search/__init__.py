"""Finds and lists offers, and decides who may see which."""
