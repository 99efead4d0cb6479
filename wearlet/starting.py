"""Models that need no training. These work on the gateway install."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from wearlet_edge.files.table import ReadOptions
from wearlet_edge.model.bundle import Bundle
from wearlet_edge.recipe import Recipe, load_recipe
from wearlet_export.data.loading import load_dataset
from wearlet_export.untrained.blank import blank_bundle


def new(recipe: Recipe | str | Path, out: Path | str) -> Bundle:
    """Write a model that has no classes yet. Each wearer teaches it their own by calibrating.

    Args:
        recipe: A built-in name, a TOML file or a `Recipe`.
        out: The bundle to write.

    Raises:
        WearletError: The recipe is not valid.
    """
    bundle = blank_bundle(load_recipe(recipe))
    bundle.save(Path(out))
    return bundle


def import_model(
    file: Path | str,
    recipe: Recipe | str | Path,
    out: Path | str,
    *,
    classes: Sequence[str] = (),
    data: Path | str | None = None,
    layout: Literal["channels-last", "channels-first"] | None = None,
    options: ReadOptions | None = None,
) -> Bundle:
    """Write a bundle that decides as an ONNX or TFLite file does, and can be calibrated.

    Args:
        file: The `.onnx` or `.tflite` file.
        recipe: The channels, units, rate and window that the model was trained on.
        out: The bundle to write.
        classes: The names of its scores in order; none for a regressor.
        data: A labelled study. With it, the model learns what is unfamiliar, and a float ONNX
            model is also quantised.
        layout: The order within an input whose shape does not show it; by default channels-last.
        options: How to read the study.

    Raises:
        WearletError: The file cannot be run, or does not suit the recipe, the classes or the data.
    """
    from wearlet_export.importing import imported

    loaded = load_recipe(recipe)
    dataset = None if data is None else load_dataset(Path(data), loaded, options)
    bundle = imported.import_model(Path(file), loaded, classes, dataset, layout)
    bundle.save(Path(out))
    return bundle
