"""Screening, preprocessing, tuning, cross-validation and frozen models."""
