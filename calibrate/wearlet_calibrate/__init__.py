"""Heads on embeddings. Knows no signals, files or sensors."""
