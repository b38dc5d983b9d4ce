"""Everything built in, registered through the same entry points as any other plugin."""
