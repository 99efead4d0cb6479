"""A user's own torch module as the encoder. A gateway runs it on one whole window at a time."""

import io
import warnings
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn

from wearlet_edge.errors import WearletError
from wearlet_edge.model.bundle import EncoderShape
from wearlet_edge.recipe import Recipe
from wearlet_edge.signal.samples import Signal
from wearlet_edge.signal.windowers import windower_for
from wearlet_export.encoders.architecture import LayerPlan
from wearlet_export.encoders.contract import ExportedEncoder, TrainableEncoder
from wearlet_export.graphs.conversion import convert_program

MAX_EMBEDDING = 2048


@dataclass(frozen=True)
class TracedEncoder:
    """A trained module as an exported program, so that loading it needs no class of the user's."""

    FILE: ClassVar[str] = "encoder.pt2"

    program: torch.export.ExportedProgram

    @classmethod
    def load(cls, data: bytes) -> Self:
        """Read the file that `weight_files` gave."""
        return cls(torch.export.load(io.BytesIO(data)))

    @property
    def plan(self) -> list[LayerPlan]:
        """It has none of the built-in encoder's layers."""
        return []

    def weight_files(self) -> dict[str, bytes]:
        """Return the program in torch's own format."""
        file = io.BytesIO()
        torch.export.save(self.program, file)
        return {self.FILE: file.getvalue()}

    def export(self, shape: EncoderShape, range_windows: Signal) -> ExportedEncoder:
        """Convert the program to as many engines and precisions as will take it."""
        graphs = convert_program(self.program, range_windows)
        return ExportedEncoder(graphs, np.ones(shape.size, np.float32))

    def transferable(self) -> None:
        """Its layers are unknown, so no other run can start from them."""


class OwnEncoder(TrainableEncoder):
    """Wraps a module that takes torch's usual [window, channel, time]."""

    def __init__(self, module: nn.Module, mean: Signal, spread: Signal) -> None:
        super().__init__(mean, spread)
        self.module = module

    def forward(self, windows: Tensor) -> Tensor:
        embeddings: Tensor = self.module(self.standardised(windows).transpose(1, 2))
        return embeddings.flatten(1)

    def frames(self, windows: Tensor) -> Tensor:
        embeddings: Tensor = self(windows)
        return embeddings[:, :, None, None]

    def shape(self, recipe: Recipe) -> EncoderShape:
        """Try the module on an example, to find the size of its embedding.

        Raises:
            WearletError: It does not take the recipe's windows, or its embedding is too large.
        """
        channels = len(self.mean)
        try:
            size = self.embed(
                np.zeros((2, windower_for(recipe).length, channels), np.float32)
            ).shape[1]
        except Exception as error:  # the user's code may raise anything
            raise WearletError(
                f"the encoder must turn [batch, {channels}, {windower_for(recipe).length}] "
                f"(channel, time) into [batch, embedding], but: {error}"
            ) from error
        if size > MAX_EMBEDDING:
            raise WearletError(
                f"the encoder gives {size} numbers a window; the limit is {MAX_EMBEDDING}"
            )
        hop = windower_for(recipe).step
        return EncoderShape.of_whole_windows(windower_for(recipe).length, hop, size)

    def layer_parameters(self) -> list[list[Tensor]]:
        return []  # Muon suits our own layers, but a user's module may hold anything

    def other_parameters(self) -> list[Tensor]:
        return [weight for weight in self.parameters() if weight.requires_grad]

    def trained(self, shape: EncoderShape) -> TracedEncoder:
        """Trace it with the interface of a bundle's graph.

        Raises:
            WearletError: torch cannot export the module.
        """
        example = torch.zeros(1, 1, shape.window, len(self.mean))
        try:
            with warnings.catch_warnings(action="ignore"):  # of torch's own recurrent layers
                program = torch.export.export(_OneWindow(self).cpu().eval(), (example,))
        except Exception as error:  # tracing runs the user's code, which may raise anything
            raise WearletError(f"torch cannot export this encoder: {str(error)[:500]}") from error
        return TracedEncoder(program)


class _OneWindow(nn.Module):
    """From [1, 1, time, channel] to [1, 1, 1, embedding]."""

    def __init__(self, encoder: OwnEncoder) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, samples: Tensor) -> Tensor:
        frames: Tensor = self.encoder(samples[0])[None, None]
        return frames
