"""The commands. Each only wraps `import wearlet`, and imports it when it runs."""

from wearlet.cli.entry import main

__all__ = ["main"]
