"""Renders sealed tables as HTML, PDF and exports."""
