"""Find image files, tell them apart by content, and decode them."""
