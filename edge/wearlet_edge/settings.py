"""Read a TOML file into a validated, frozen structure."""

import tomllib
from pathlib import Path
from typing import TypeVar

import msgspec

from wearlet_edge.errors import RecipeError

MAX_SETTINGS_BYTES = 1 << 20

T = TypeVar("T")


def read_settings(path: Path, kind: type[T]) -> T:
    """Parse `path` as `kind`; an error names the file and the key."""
    try:
        if path.stat().st_size > MAX_SETTINGS_BYTES:
            raise RecipeError(f"{path} is over 1 MB, too large for a settings file")
        return msgspec.convert(tomllib.loads(path.read_text(encoding="utf-8-sig")), kind)
    except OSError as error:
        raise RecipeError(f"cannot read {path}: {error.strerror}") from error
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise RecipeError(f"{path} is not valid UTF-8 TOML: {error}") from error
    except msgspec.ValidationError as error:
        raise RecipeError(f"{path}: {str(error).replace('`$.', '`')}") from error
