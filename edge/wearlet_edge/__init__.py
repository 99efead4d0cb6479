"""The gateway: recipes, recordings, the signal path, bundles, engines, sensors and the store."""

import os

# onnxruntime reads this when it is first imported; without it, it sends events to its maker.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
