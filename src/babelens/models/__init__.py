"""From pixels or text to vectors."""
