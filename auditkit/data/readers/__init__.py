"""Turns the bytes of a file into rows and columns, one file a format."""
