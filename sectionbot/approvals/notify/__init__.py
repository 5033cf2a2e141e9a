"""Which card an offer gets, and when its approvers are reminded."""
