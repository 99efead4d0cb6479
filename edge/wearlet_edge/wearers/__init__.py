"""A wearer's own data: the store, and calibration from stored signal."""
