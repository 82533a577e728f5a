"""Fast polynomial regression that is right to the last digits.

Least squares and ridge are imported with the package, and every other name on first use.
"""

import typing as _typing
from importlib import import_module as _import_module

from . import _persistence
from ._config import VERSION as __version__
from ._config import show_config
from ._estimators.least_squares import PolynomialRegression
from ._estimators.ridge import PolynomialRidge
from ._persistence import load, save

if _typing.TYPE_CHECKING:
    from . import exceptions, losses, metrics
    from ._batch.along_axis import fit_along_axis
    from ._batch.batch import PolynomialBatch
    from ._batch.groups import fit_groups
    from ._batch.rolling import fit_rolling
    from ._estimators.classifier import PolynomialClassifier
    from ._estimators.cross_validation import PolynomialLassoCV, PolynomialRidgeCV
    from ._estimators.elastic_net import PolynomialElasticNet, PolynomialLasso
    from ._estimators.features import PolynomialFeatures, vander
    from ._estimators.logistic import PolynomialLogistic
    from ._estimators.quantile import PolynomialQuantile
    from ._estimators.regularization_path import lasso_path
    from ._estimators.robust import PolynomialRobust
    from ._estimators.scalers import MinMaxScaler, StandardScaler
    from ._estimators.sgd import PolynomialSGD

__all__ = [
    "MinMaxScaler",
    "PolynomialBatch",
    "PolynomialClassifier",
    "PolynomialElasticNet",
    "PolynomialFeatures",
    "PolynomialLasso",
    "PolynomialLassoCV",
    "PolynomialLogistic",
    "PolynomialQuantile",
    "PolynomialRegression",
    "PolynomialRidge",
    "PolynomialRidgeCV",
    "PolynomialRobust",
    "PolynomialSGD",
    "StandardScaler",
    "__version__",
    "exceptions",
    "fit_along_axis",
    "fit_groups",
    "fit_rolling",
    "lasso_path",
    "load",
    "losses",
    "metrics",
    "save",
    "show_config",
    "vander",
]

_PUBLIC_MODULES = ("dask", "exceptions", "losses", "metrics", "plot")
_LAZY_NAMES_BY_MODULE = {
    "_batch.along_axis": ("fit_along_axis",),
    "_batch.batch": ("PolynomialBatch",),
    "_batch.groups": ("fit_groups",),
    "_batch.rolling": ("fit_rolling",),
    "_estimators.classifier": ("PolynomialClassifier",),
    "_estimators.cross_validation": ("PolynomialLassoCV", "PolynomialRidgeCV"),
    "_estimators.elastic_net": ("PolynomialElasticNet", "PolynomialLasso"),
    "_estimators.features": ("PolynomialFeatures", "vander"),
    "_estimators.logistic": ("PolynomialLogistic",),
    "_estimators.quantile": ("PolynomialQuantile",),
    "_estimators.regularization_path": ("lasso_path",),
    "_estimators.robust": ("PolynomialRobust",),
    "_estimators.scalers": ("MinMaxScaler", "StandardScaler"),
    "_estimators.sgd": ("PolynomialSGD",),
}


def _publish(value: _typing.Any) -> _typing.Any:
    """Give a class or function its public path, so that pickles never name a private module."""
    value.__module__ = __name__
    globals()[value.__name__] = value
    return value


def __getattr__(name: str) -> _typing.Any:
    if name in _PUBLIC_MODULES:
        return _import_module(f"{__name__}.{name}")
    for module_name, names in _LAZY_NAMES_BY_MODULE.items():
        if name in names:
            return _publish(getattr(_import_module(f"{__name__}.{module_name}"), name))
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


_publish(PolynomialRegression)
_publish(PolynomialRidge)
_persistence.register_format_1_modules()
