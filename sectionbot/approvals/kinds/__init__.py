"""What is particular to each kind of offer. Outside this folder, nothing asks which kind an offer is."""
