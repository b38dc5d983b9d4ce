"""Data, not code: releases, lineage names, checklists and guardrail wording."""
