"""Fit a wearer's head to all that is known of them."""

from collections.abc import Sequence

from wearlet_calibrate.background import with_marked
from wearlet_calibrate.events import fit_event_head
from wearlet_calibrate.geometry import Floats
from wearlet_calibrate.head import Head
from wearlet_calibrate.learning import Heard, learn_on
from wearlet_calibrate.mixture import fit_mixture
from wearlet_calibrate.population import Population
from wearlet_calibrate.takes import Take
from wearlet_calibrate.values import fit_value_head


def fit_head(
    population: Population,
    takes: Sequence[Take],
    *,
    marked: Sequence[Floats] = (),
    heard: Heard | None = None,
) -> Head:
    """Return a wearer's head. The same arguments give the same head, and none the population's.

    Args:
        population: What is known of the training wearers.
        takes: The wearer's labelled takes, oldest first.
        marked: Stretches, each [window, size], that the wearer says are none of the classes.
        heard: Their signal without labels. A value head does not learn from it.
    """
    if not (population.is_measured or takes):
        return population.head()
    if population.output == "value":
        head = fit_value_head(population, takes) if takes else population.head()
    else:
        head = _fit_class_head(population, takes, heard)
    if marked:
        return with_marked(head, marked, takes, population.tuning.overlap)
    return head


def _fit_class_head(population: Population, takes: Sequence[Take], heard: Heard | None) -> Head:
    if not takes and heard is None:
        return population.head()
    if population.irregularity_input is not None:
        return fit_event_head(population, takes)
    mixture = fit_mixture(population, takes)
    if heard is not None and (learnt := learn_on(mixture, heard).mixture):
        return learnt.head()
    return mixture.head() if takes else population.head()
