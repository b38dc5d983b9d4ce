"""What binary and survival endpoints add to the core analyses."""
