"""Sets of recordings: whose and of what each one is, and what they hold."""
