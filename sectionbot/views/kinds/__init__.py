"""The words and blocks that are particular to each kind of offer."""
