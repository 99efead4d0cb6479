"""Notice when a wearer's signal no longer looks like their calibration."""

DRIFT_SPAN_S = 60.0
FEWEST_DECISIONS = 20
# Settings allow about one unsure decision in ten.
DRIFTED_SHARE, RECOVERED_SHARE = 0.5, 0.25


class DriftWatch:
    """Follows the share of unsure decisions over about the last minute."""

    def __init__(self, decision_period_s: float) -> None:
        self.drifted = False
        self._span = max(DRIFT_SPAN_S / decision_period_s, FEWEST_DECISIONS)
        self._share = 0.0

    def update(self, unsure: bool) -> bool:
        """Take one sound decision; return True at the moment that drift sets in."""
        self._share += (unsure - self._share) / self._span
        was = self.drifted
        self.drifted = self._share > (RECOVERED_SHARE if was else DRIFTED_SHARE)
        return self.drifted and not was
