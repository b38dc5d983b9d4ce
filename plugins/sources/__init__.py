"""The built-in sources, one folder for each provider."""
