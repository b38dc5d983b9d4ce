"""Starting points: a protocol, its JSON Schema, and a plugin package."""
