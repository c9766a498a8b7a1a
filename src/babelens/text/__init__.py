"""Text normalisation and language tags."""
