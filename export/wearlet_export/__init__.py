"""The workstation: datasets, encoders, training, export and evaluation. Needs torch."""
