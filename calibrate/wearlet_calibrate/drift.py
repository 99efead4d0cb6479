"""Notice when a wearer's signal no longer looks like their calibration."""

# A sensor that has turned looks like other movement, so the two cannot be told apart.
DRIFT_ADVICE = "Unless that is other movement, the sensor may have moved: calibrate again"
DRIFT_SPAN_S = 60.0
FEWEST_DECISIONS = 20
# A head's settings allow only a few unsure decisions in a hundred.
DRIFTED_SHARE, RECOVERED_SHARE = 0.5, 0.25


class DriftWatch:
    """Follows the share of unsure decisions over about the last minute."""

    def __init__(self, decision_period_s: float) -> None:
        self.drifted = False
        self._span = max(DRIFT_SPAN_S / decision_period_s, FEWEST_DECISIONS)
        self._unsure_share = 0.0

    def update(self, unsure: bool) -> bool:
        """Take one decision on usable signal. Return True at the moment that drift sets in."""
        self._unsure_share += (unsure - self._unsure_share) / self._span
        had_drifted = self.drifted
        self.drifted = self._unsure_share > (RECOVERED_SHARE if had_drifted else DRIFTED_SHARE)
        return self.drifted and not had_drifted
