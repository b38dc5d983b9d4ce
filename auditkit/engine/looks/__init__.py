"""Whether an earlier look at the same outcomes could have shaped a result."""
