"""scikit-learn's estimator protocols: cloning, tags and metadata routing.

They are met by duck typing. scikit-learn is imported only inside the methods that it alone calls.
"""

import copy
import inspect
from collections.abc import Callable
from typing import Any, Literal, Self

ROUTED_METHOD_NAMES = ("fit", "partial_fit", "score")
METADATA_NAMES = ("sample_weight", "groups", "classes")

# (method name, metadata name, alias)
MetadataRequest = tuple[str, str, Any]


def _get_metadata_names(estimator: object, method_name: str) -> list[str]:
    """Return the metadata that a method of `estimator` accepts; none if it has no such method."""
    method = getattr(estimator, method_name, None)
    parameters = () if method is None else inspect.signature(method).parameters
    return [name for name in METADATA_NAMES if name in parameters]


class _RequestSetter:
    """The descriptor of `set_<method>_request`, which exists only where the method does."""

    def __init__(self, method_name: str) -> None:
        self.method_name = method_name

    def __get__(self, estimator: Any, owner: type) -> Callable[..., Any]:
        method_name = self.method_name
        if not hasattr(owner, method_name):
            raise AttributeError(f"{owner.__name__} has no method {method_name!r}")

        def set_request(self: SklearnCompatMixin, /, **aliases: Any) -> Any:
            """Request metadata for this method from scikit-learn's routing, and return `self`.

            Each keyword names an argument of the method. Its value is True, False, None or an
            alias, as in scikit-learn.
            """
            unknown_names = aliases.keys() - _get_metadata_names(self, method_name)
            if unknown_names:
                raise TypeError(
                    f"{owner.__name__}.{method_name} takes no metadata {min(unknown_names)!r}"
                )
            self._metadata_requests += tuple((method_name, *item) for item in aliases.items())
            return self

        set_request.__name__ = f"set_{method_name}_request"
        setter: Callable[..., Any] = set_request.__get__(estimator, owner)
        return setter


class SklearnCompatMixin:
    """The methods that scikit-learn's meta-estimators and checks call."""

    _estimator_kind: Literal["regressor", "classifier", "transformer"]
    _metadata_requests: tuple[MetadataRequest, ...] = ()
    _transform_output: str | None = None  # the setting of `set_output`

    set_fit_request = _RequestSetter("fit")
    set_partial_fit_request = _RequestSetter("partial_fit")
    set_score_request = _RequestSetter("score")

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the constructor's arguments, by name."""
        raise NotImplementedError

    def __sklearn_clone__(self) -> Self:
        clone = type(self)(**copy.deepcopy(self.get_params()))
        for name in ("_metadata_requests", "_transform_output"):
            if name in vars(self):
                setattr(clone, name, getattr(self, name))
        return clone

    def __sklearn_tags__(self) -> Any:
        from sklearn import utils

        if self._estimator_kind == "transformer":
            return utils.Tags(
                estimator_type=None,
                target_tags=utils.TargetTags(required=False),
                transformer_tags=utils.TransformerTags(preserves_dtype=["float64", "float32"]),
            )
        tags = utils.Tags(
            estimator_type=self._estimator_kind, target_tags=utils.TargetTags(required=True)
        )
        if self._estimator_kind == "classifier":
            tags.classifier_tags = utils.ClassifierTags()
        else:
            tags.regressor_tags = utils.RegressorTags()
            tags.target_tags.multi_output = True
        return tags

    def get_metadata_routing(self) -> Any:
        """Return the metadata requests, as scikit-learn's `MetadataRequest`."""
        from sklearn.utils import metadata_routing

        routing = metadata_routing.MetadataRequest(owner=type(self).__name__)
        for method_name in ROUTED_METHOD_NAMES:
            for name in _get_metadata_names(self, method_name):
                getattr(routing, method_name).add_request(param=name, alias=None)
        for method_name, name, alias in self._metadata_requests:
            getattr(routing, method_name).add_request(param=name, alias=alias)
        return routing

    # Without this name, scikit-learn 1.6 silently scores with no weights.
    _get_default_requests = get_metadata_routing
