"""One file for each event of the ledger, under its name."""
