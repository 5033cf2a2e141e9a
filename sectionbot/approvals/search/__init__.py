"""Finding and listing offers, and who may see which."""
