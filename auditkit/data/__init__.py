"""Reads the files that sources describe."""
