"""The models that a gateway serves, and each wearer's heads for them."""

from pathlib import Path
from typing import NamedTuple

from wearlet_edge.model.bouts.settings import BoutSettings
from wearlet_edge.model.bundle import read_bundle
from wearlet_edge.model.decider import NamedHead
from wearlet_edge.model.runtime import Runtime
from wearlet_edge.model.variants import stored_default
from wearlet_edge.wearers.personal import Personaliser


class PersonalModel(NamedTuple):
    """A model with one wearer's head for each output.

    `state` changes whenever the takes of an output do, and is empty if there are none. `key` also
    changes when a head has learnt on.
    """

    personaliser: Personaliser
    state: str
    key: str
    heads: list[NamedHead]
    bout_settings: dict[str, BoutSettings]

    @property
    def runtime(self) -> Runtime:
        """The model."""
        return self.personaliser.runtime

    @classmethod
    def read(
        cls, personaliser: Personaliser, earlier: "PersonalModel | None" = None
    ) -> "PersonalModel":
        """Read the wearer's heads, and reuse what still holds of `earlier`. Raises WearerError."""
        with personaliser.store.database.transaction():
            outputs = personaliser.for_each_output()
            state = "".join(own.state()[:16] for own in outputs)
            key = " ".join(own.head_key() for own in outputs)
            if earlier and (earlier.runtime, earlier.state) == (personaliser.runtime, state):
                bout_settings = earlier.bout_settings
            else:
                bout_settings = personaliser.bout_settings()
            return cls(personaliser, state, key, personaliser.heads(), bout_settings)


def _file_stamp(path: Path) -> object:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size, status.st_ino


class ModelCache:
    """Bundles by path and engine, shared among wearers, and read again when the file changes."""

    def __init__(self, home: Path) -> None:
        self._home = home
        self._stamps: dict[tuple[Path, str | None], object] = {}
        self._runtimes: dict[tuple[Path, str | None], Runtime] = {}

    def get(self, path: Path, engine: str | None) -> Runtime:
        """Return the newest good model at `path`. A bad file raises BundleError, but only once."""
        key, stamp = (path, engine), _file_stamp(path)
        if key not in self._runtimes or stamp != self._stamps[key]:
            self._stamps[key] = stamp
            bundle = read_bundle(path)
            runtime = Runtime(bundle, engine or stored_default(self._home, bundle))
            runtime.try_out()
            self._runtimes[key] = runtime
        return self._runtimes[key]
