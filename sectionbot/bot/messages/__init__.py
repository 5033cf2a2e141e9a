"""Posting and editing the cards and notices that the database says are due."""
