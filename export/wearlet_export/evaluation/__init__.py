"""Cross-validation by wearer, and its report."""
