"""A good model from a small study: other runs, unlabelled signal, other placements."""
