"""A model from an ONNX or TFLite file. It needs only the gateway install."""
