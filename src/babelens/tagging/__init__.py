"""Tags and captions for pictures."""
