"""Runs the stages of a study."""
