"""The record of a library in SQL, and the search index that is derived from it."""
