"""Fitted models of statsmodels and scikit-learn. Their dates and timings are left out, so that a new fit replays."""

import re
import warnings
from contextlib import suppress
from typing import Any

from .attachment import Attachment, text_attachment
from .containers import LeftOut, Record
from .libraries import is_a, library_of

_WHEN_FITTED = re.compile(
    r"\b(?:Date|Time): +(?:\w{3}, \d\d \w{3} \d{4}|\d{4}-\d\d-\d\d \d\d:\d\d|\d\d:\d\d:\d\d)"
)
_COMPUTED = ("classes_", "coef_", "intercept_", "feature_importances_")
"""Fitted attributes that some estimators have as properties."""
_MOST_INNER_ESTIMATORS = 10


def has_summary(value: Any) -> bool:
    """Whether it is a result of statsmodels, or that result's summary."""
    return library_of(value) == "statsmodels" and (hasattr(value, "summary") or hasattr(value, "as_text"))


def attach_summary(name: str, value: Any) -> Attachment:
    if not hasattr(value, "as_text"):
        with warnings.catch_warnings(action="ignore"):
            value = value.summary()
    return text_attachment(
        name, _WHEN_FITTED.sub(lambda found: " " * len(found[0]), str(value)), "model, as its summary"
    )


def is_estimator(value: Any) -> bool:
    return is_a(value, "sklearn.base", "BaseEstimator")


def estimator_record(estimator: Any) -> Record:
    """Its parameters, and then its fitted attributes."""
    fields = dict(estimator.get_params(deep=False))
    for name in _COMPUTED:
        with suppress(AttributeError, ValueError):  # it is not fitted, or is of another kind
            fields[name] = getattr(estimator, name)
    for name, value in vars(estimator).items():
        if name.endswith("_") and not name.startswith("_") and not name.endswith("_time_"):
            fields[name] = _fitted_attribute(name, value)
    return Record(type(estimator).__name__, fields)


def _fitted_attribute(name: str, value: Any) -> Any:
    if name == "cv_results_":
        return {key: column for key, column in value.items() if not key.endswith("_time")}
    if name == "estimators_" and len(value) > _MOST_INNER_ESTIMATORS:
        return LeftOut(f"{len(value):,} inner estimators")
    return value
