"""Bluetooth LE sensors, real and simulated, through bleak. See docs/sensors.md."""
