"""The protocol file: its schema, and errors that point into it."""
