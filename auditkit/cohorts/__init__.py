"""Who is in each cohort: members, overlap, splits, and the checks before a seal."""
