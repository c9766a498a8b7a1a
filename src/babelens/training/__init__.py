"""Fitting and training: whatever makes weights."""
