"""The figures that a report gives of scored windows. A figure is None where they cannot give it."""

import warnings
from collections.abc import Sequence

import numpy as np
from scipy import stats
from sklearn import metrics

from wearlet_export.evaluation.scoring import Scored

CONFIDENCE_BINS = 10
SMALLEST_VARIANCE = 1e-12

Figures = dict[str, float | None]


def figures(scored: Scored) -> Figures:
    """Return all figures of one wearer, or of pooled windows."""
    own = _value_figures(scored) if scored.is_value else _class_figures(scored)
    return own | {
        "unsure_share": float(np.mean(scored.status == "unsure")),
        "bad_signal_share": float(np.mean(scored.status == "bad_signal")),
    }


def headline_figure(scored: Scored) -> float | None:
    """Return the share that is delivered, or for a value the mean absolute error."""
    return _value_figures(scored)["mae"] if scored.is_value else scored.delivered


def _value_figures(scored: Scored) -> Figures:
    """Windows with bad signal have no estimate, and so no error."""
    valid = scored.part(np.isfinite(scored.guess))
    if not len(valid.truth):
        return {"mae": None, "rmse": None, "r2": None}
    squared_error = float(metrics.mean_squared_error(valid.truth, valid.guess))
    # Unlike in `metrics.r2_score`, windows without an estimate count in the truth's variance.
    variance = float(scored.truth.var())
    return {
        "mae": float(metrics.mean_absolute_error(valid.truth, valid.guess)),
        "rmse": squared_error**0.5,
        "r2": 1 - squared_error / variance if variance > SMALLEST_VARIANCE else None,
    }


def _class_figures(scored: Scored) -> Figures:
    """Figures by class are averaged over the classes that occur in the truth."""
    truth, guess = scored.truth.astype(str), scored.guess.astype(str)
    rates = [class_rates(scored, name) for name in np.unique(scored.truth)]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # of few windows, or of one class only
        accuracy = float(metrics.accuracy_score(truth, guess))
        mcc = float(metrics.matthews_corrcoef(truth, guess))
    return {
        "delivered": scored.delivered,
        "misled": scored.misled,
        "accuracy": accuracy,
        "balanced_accuracy": _mean_of([rate["sensitivity"] for rate in rates]),
        "macro_f1": _mean_of([rate["f1"] for rate in rates]),
        "mcc": mcc if len(rates) > 1 else None,
        "specificity": _mean_of([rate["specificity"] for rate in rates]),
        "auc": _mean_of([rate["auc"] for rate in rates]),
        "calibration_error": calibration_error(scored),
    }


def class_rates(scored: Scored, name: str) -> Figures:
    """Return one class's figures against all others."""
    actual, guessed = scored.truth == name, scored.guess == name
    _, recalls, f1_scores, counts = metrics.precision_recall_fscore_support(
        actual, guessed, labels=[True, False], zero_division=0
    )
    sensitivity, specificity = recalls
    positives, negatives = counts
    auc = None
    if positives and negatives:
        auc = float(metrics.roc_auc_score(actual, scored.chance_of(name)))
    return {
        "windows": int(positives),
        "delivered": scored.part(actual).delivered if positives else None,
        "sensitivity": float(sensitivity) if positives else None,
        "specificity": float(specificity) if negatives else None,
        "f1": float(f1_scores[0]) if positives else None,
        "auc": auc,
    }


def calibration_error(scored: Scored) -> float:
    """Return the expected calibration error of the confidences, which scikit-learn lacks."""
    bins = np.minimum(scored.confidence * CONFIDENCE_BINS, CONFIDENCE_BINS - 1).astype(int)
    is_right = scored.guess == scored.truth
    overconfidence = np.bincount(bins, weights=scored.confidence - is_right)
    return float(np.abs(overconfidence).sum() / len(bins))


def interval(
    values: Sequence[float | None], ceiling: float = np.inf, signed: bool = False
) -> Figures:
    """Return the `mean` over wearers, with Student's 95% interval as `low` and `high`.

    The interval stops at `ceiling`, and at zero unless the figure is `signed` or was negative.
    """
    known = [value for value in values if value is not None]
    if len(known) < 2:
        return dict.fromkeys(("mean", "low", "high"), _mean_of(known))
    mean = float(np.mean(known))
    margin = float(stats.t.ppf(0.975, len(known) - 1) * stats.sem(known))
    floor = -np.inf if signed or min(known) < 0 else 0
    return {"mean": mean, "low": max(mean - margin, floor), "high": min(mean + margin, ceiling)}


def _mean_of(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return float(np.mean(known)) if known else None
