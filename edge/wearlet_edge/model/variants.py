"""Which of a bundle's variants runs on this board."""

import platform
from pathlib import Path

from wearlet_edge.atomic import write_atomically
from wearlet_edge.digests import digest
from wearlet_edge.errors import BundleError
from wearlet_edge.model.bundle import LITERT, ONNXRUNTIME, Bundle, Variant
from wearlet_edge.model.engines import is_installed

_ENGINE_ALIASES = {"onnx": ONNXRUNTIME, "ort": ONNXRUNTIME, "tflite": LITERT}


def choose_variant(bundle: Bundle, engine: str | None = None) -> Variant:
    """Return the fastest installed variant that is valid, or else an imported original.

    `engine` narrows the choice to an engine, a precision or one variant, such as `litert-int8`.
    A variant that is named outright is taken even if it loses accuracy. Raises BundleError.
    """
    variants = bundle.manifest.variants
    if engine is not None:
        name, dash, precision = engine.lower().partition("-")
        wanted = _ENGINE_ALIASES.get(name, name) + dash + precision
        variants = [v for v in variants if wanted in (v.name, v.engine, v.precision)]
        if not variants:
            names = ", ".join(variant.name for variant in bundle.manifest.variants)
            raise BundleError(f"this model has no engine '{engine}'. It has: {names}")
    usable = variants if len(variants) == 1 else [variant for variant in variants if variant.valid]
    installed = [variant for variant in usable if is_installed(variant.engine)]
    if not installed:
        engines = " or ".join(sorted({variant.engine for variant in usable or variants}))
        raise BundleError(f"this needs a valid variant on {engines}, and none is installed")
    return min(installed, key=lambda variant: (not variant.is_original, variant.hop_us))


def _default_path(home: Path, encoder_id: str) -> Path:
    return home / "engines" / digest(f"{encoder_id} {platform.machine()}".encode())[:32]


def store_default(home: Path, encoder_id: str, variant: str) -> None:
    """Make the variant that `wearlet bench` found fastest this board's default for an encoder."""
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    write_atomically(_default_path(home, encoder_id), variant.encode(), mode=0o600)


def stored_default(home: Path, bundle: Bundle) -> str | None:
    """Return the name of this board's default variant, if there is one and it can still be used."""
    try:
        name = _default_path(home, bundle.manifest.encoder_id).read_text()
    except (OSError, ValueError):
        return None
    for variant in bundle.manifest.variants:
        if variant.name == name and variant.valid and is_installed(variant.engine):
            return name
    return None
