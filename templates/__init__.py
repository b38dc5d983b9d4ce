"""Report templates, and scaffolds for protocols and plugins."""
