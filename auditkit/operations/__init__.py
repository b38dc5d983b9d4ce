"""The commands that add nothing to a ledger: check, predict, replay and commit."""
