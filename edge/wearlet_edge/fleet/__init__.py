"""Many gateways improve the shared head, on Flower. See docs/fleet.md."""

import os

# Flower reads these when it is imported, and so do the processes that we start.
os.environ["FLWR_TELEMETRY_ENABLED"] = "0"
os.environ["FLWR_DISABLE_UPDATE_CHECK"] = "1"
os.environ["FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION"] = "1"
