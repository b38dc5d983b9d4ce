"""Reads what a study has sealed."""
