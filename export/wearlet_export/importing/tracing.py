"""Find a graph's logits and the input of its last dense layer, by walking back from its output."""

from collections.abc import Mapping
from typing import Generic, Literal, NamedTuple, TypeVar

T = TypeVar("T")
# A "plain" step changes only the shape or the type. An "arithmetic" one is part of a dense layer or
# of what follows it.
Role = Literal["activation", "plain", "arithmetic", "dense", "other"]


class Step(NamedTuple, Generic[T]):
    """How a tensor is made: by what kind of operator, and from which computed tensor."""

    role: Role
    source: T


class Ends(NamedTuple, Generic[T]):
    """The tensors that an imported model's embedding is made of.

    Attributes:
        scores: The model's output, from before any softmax or sigmoid.
        are_logits: Whether there was such an activation.
        features: The input of its last dense layer, if it has one that comes after other layers.
    """

    scores: T
    are_logits: bool
    features: T | None


def _before(tensor: T, steps: Mapping[T, Step[T]], *roles: Role) -> T:
    while tensor in steps and steps[tensor].role in roles:
        tensor = steps[tensor].source
    return tensor


def find_ends(output: T, steps: Mapping[T, Step[T]], *, is_classifier: bool) -> Ends[T]:
    """Trace an output, given the step that makes each computed tensor."""
    last = steps.get(_before(output, steps, "plain"))
    scores, are_logits = output, False
    if is_classifier and last and last.role == "activation":
        scores, are_logits = last.source, True
    dense = steps.get(_before(scores, steps, "plain", "arithmetic", "activation"))
    if dense is None or dense.role != "dense":
        return Ends(scores, are_logits, None)
    # A dense layer on the samples themselves has learnt no features.
    has_layers_before = _before(dense.source, steps, "plain", "arithmetic") in steps
    return Ends(scores, are_logits, dense.source if has_layers_before else None)
