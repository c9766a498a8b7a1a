"""Keeping a library in step with its folders."""
