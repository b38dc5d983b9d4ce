"""Prediction studies that a sceptic can check."""
