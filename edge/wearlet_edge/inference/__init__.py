"""From a bundle and regular signal to decisions."""
