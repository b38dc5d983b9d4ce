"""The commands that add nothing to a ledger: check, table, predict, replay and commit."""
