"""The hash chain and its verifier. Nothing numerical is imported here."""
