"""Metrics, resampling and multiplicity."""
