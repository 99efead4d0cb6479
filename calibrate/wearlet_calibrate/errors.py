"""The root of every error that wearlet raises on purpose, and calibration's own."""


class WearletError(Exception):
    """Bad input or a missing part. The message names the cause and, where it can, the remedy."""


class DamagedError(WearletError, ValueError):
    """Stored arrays are not as they were written."""
