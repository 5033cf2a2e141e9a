"""What people decide about offers: votes, retries, rejections, stops and freezes."""
