"""Turn decisions into bouts, and count the repetitions in them."""
