"""A wearer puts a bout's class or count right."""

from msgspec import UNSET, UnsetType

from wearlet_edge.errors import RecordingError
from wearlet_edge.model.bouts.bout import UNSURE, Bout
from wearlet_edge.page.session import PageSession
from wearlet_edge.service.bouts import EXCERPT_S
from wearlet_edge.signal.labels import clean_label
from wearlet_edge.wearers.bout_rows import BoutRow
from wearlet_edge.wearers.calibration import Calibration
from wearlet_edge.wearers.history import History
from wearlet_edge.wearers.personal import Personaliser
from wearlet_edge.wearers.spellings import Spellings


def _with_count(bout: Bout, repetitions: int | None) -> Bout:
    pace = 60 * repetitions / bout.seconds if repetitions and bout.seconds else None
    return bout._replace(repetitions=repetitions, pace=pace)


def _with_label(bout: Bout, name: str | None, classes: tuple[str, ...]) -> Bout:
    if name is None:
        return Bout(bout.start, bout.end, UNSURE, 0.0, decisions=bout.decisions, is_class=False)
    label = Spellings(classes).of(clean_label(name))
    if label == bout.label:
        return bout
    if label not in classes:
        raise RecordingError(f"there is no class '{label}'. Add it under Calibrate first")
    return bout._replace(label=label, confidence=1.0)


async def mend(
    page: PageSession,
    bout_id: int,
    label: str | UnsetType | None,
    repetitions: int | UnsetType | None,
) -> tuple[BoutRow, Calibration | None]:
    """Change what is given; a label of None says that it was no bout. Raises RecordingError.

    Returns:
        The bout as it is now, and what the head learnt if its class changed and its signal is at hand.
    """
    wearer = page.wearer
    unstored = wearer.journal.unstored()
    old = await page.work(
        lambda own: History(own.store, own.wearer, unstored=unstored).bout(bout_id)
    )
    if old is not None and label is None and old.bout.label == UNSURE:
        return old, None
    if old is None or not old.bout.is_class or bout_id >= wearer.journal.first_unfinished_id:
        raise RecordingError("there is no such finished set")
    bout = old.bout
    if repetitions is not UNSET and repetitions != bout.repetitions:
        bout = _with_count(bout, repetitions)
    if label is not UNSET:
        bout = _with_label(bout, label, wearer.model.heads[0].head.classes)
    row = old._replace(bout=bout)
    wearer.bouts.mend(row)
    if bout.label == old.bout.label or not wearer.model.runtime.can_learn_on:
        return row, None
    excerpt = wearer.bouts.excerpt(bout_id)

    def teach(own: Personaliser) -> Calibration | None:
        values, recipe = excerpt, own.runtime.recipe
        if values is None:
            since_s = max(bout.start, bout.end - EXCERPT_S)
            values = History(own.store, own.wearer, since_s, bout.end, unstored).signal(recipe)
        if len(values) < recipe.window:
            return None
        return own.relabel(values, bout.label if bout.is_class else None)

    return row, await page.change(teach)
