"""The one path from timed samples to the regular signal that an encoder sees."""
