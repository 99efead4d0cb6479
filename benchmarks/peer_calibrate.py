"""A calibration script as users write it: peer_calibrate.py FOLDER VARIANT FILE torch|sklearn"""

import sys

import numpy as np
from peer_gateway import PeerGateway

folder, variant, source, library = sys.argv[1:]
gateway = PeerGateway(folder, variant)
signal = np.loadtxt(source, np.float32, delimiter=",", skiprows=1, usecols=range(1, 7))
labels = np.loadtxt(source, str, delimiter=",", skiprows=1, usecols=7)
embeddings, targets = [], []
for end in range(gateway.window, len(signal) + 1, gateway.hop):
    if labels[end - gateway.window] == labels[end - 1]:
        gateway.ring[...] = signal[end - gateway.window : end]
        embeddings.append(gateway.mean.dot(gateway.encode()[0, 0]))
        targets.append(gateway.classes.index(labels[end - 1]))
if library == "sklearn":
    from sklearn.linear_model import LogisticRegression

    fitted = LogisticRegression().fit(embeddings, targets)
    np.savez(f"{folder}/personal.npz", weights=fitted.coef_, bias=fitted.intercept_)
else:
    import torch

    weights, bias = (
        torch.tensor(array, requires_grad=True) for array in (gateway.weights, gateway.bias)
    )
    inputs, wanted = torch.tensor(np.array(embeddings)), torch.tensor(targets)
    optimiser = torch.optim.Adam([weights, bias], 0.01)
    for _ in range(100):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(inputs @ weights.T + bias, wanted).backward()
        optimiser.step()
    np.savez(f"{folder}/personal.npz", weights=weights.detach(), bias=bias.detach())
