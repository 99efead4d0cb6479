"""The built-in drivers, each with its simulated twin."""
