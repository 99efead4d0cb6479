"""The workstation: from recordings to a bundle. Each folder imports only those listed before it.

data          recordings, their windows and augmented batches (gateway install only)
heads         fitting and tuning a population head (gateway install only)
graphs        writing ONNX and TFLite
untrained     a model with no classes, on fixed features (gateway install only)
importing     a model from an ONNX or TFLite file (gateway install only)
encoders      the built-in encoder and a user's own, in torch
runs          the result of training, and its export to a bundle
optimisation  losses, the optimiser and the loop
transfer      starting from another run, and using unlabelled signal
training      from a dataset to a run
evaluation    cross-validation and its report
"""
