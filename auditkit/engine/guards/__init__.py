"""Searches that outcomes allow: for leaks, repeated patients, failed samples and odd values."""
