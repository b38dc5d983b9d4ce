"""Reporting checklists, answered from the record and from the authors' file."""
