"""See what recordings hold, and write a first recipe for them."""

from pathlib import Path

from wearlet_edge.errors import RecipeError
from wearlet_edge.files.table import ReadOptions
from wearlet_edge.studies.first_recipe import first_recipe
from wearlet_edge.studies.survey import Survey, survey


def inspect(
    path: Path | str, options: ReadOptions | None = None, *, write_recipe: Path | str | None = None
) -> Survey:
    """Read a recording or a study as it is, with no recipe.

    Args:
        path: A file, a folder, a pattern or a table of files.
        options: How to read files that do not describe themselves.
        write_recipe: A TOML file to create, with a recipe that reads these files.

    Raises:
        WearletError: The files cannot be read, or `write_recipe` exists.
    """
    recipe_path = None if write_recipe is None else Path(write_recipe)
    if recipe_path and recipe_path.exists():
        raise RecipeError(f"{recipe_path} exists. Choose another name, or remove it")
    found = survey(Path(path), options or ReadOptions())
    if recipe_path:
        recipe_path.write_text(first_recipe(found, recipe_path.stem), encoding="utf-8")
    return found
