"""What time, a changed config and a restored backup do to offers."""
