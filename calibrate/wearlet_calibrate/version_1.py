"""Read a population as version 1 of bundles and runs stores it."""

from typing import Any

import numpy as np

from wearlet_calibrate.arrays import built_from, fields_in
from wearlet_calibrate.population import Population

BOLD_OWN_SHARE = 0.7


def unpack_population(data: bytes) -> Population:
    """Return a population that decides as it did, and calibrates as every other does.

    It has no background, and nothing is known of what learning on gains for it.
    """
    fields: dict[str, Any] = fields_in(data)
    tuning = fields["tuning"]
    fields["tuning"] = {
        "overlap": tuning["overlap"],
        "rare_classes": tuning["rare_classes"],
        "value_noise": tuning["value_noise"],
        **tuning["population"],
    }
    if tuning["complete"]["pull"] < 1:  # its training found that takes can be trusted far
        fields["tuning"]["even_own_share"] = BOLD_OWN_SHARE
    fields["output"] = "class" if fields["classes"] else "value"
    fields["background"] = np.empty((0, len(fields["centre"])))
    fields["margins"] = np.empty(0)
    return built_from(fields, Population)
