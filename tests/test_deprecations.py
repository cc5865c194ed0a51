"""The warning filters in pyproject.toml, tried on real deprecations."""

import warnings

import keras
import pytest
from sklearn.utils import deprecated


def call_from(module, function):
    exec("function()", {"__name__": module, "function": function})


@pytest.mark.parametrize("module", ["kerasrepr.data.cache", "kerasrepr_apps.cli"])
@pytest.mark.parametrize("kind", [DeprecationWarning, PendingDeprecationWarning, FutureWarning])
def test_one_attributed_to_our_code_is_an_error(module, kind):
    with pytest.raises(kind):
        call_from(module, lambda: warnings.warn("going away", kind, stacklevel=2))


def test_so_is_one_that_a_library_attributes_to_itself():
    with pytest.raises(UserWarning, match="deprecated"):
        call_from("kerasrepr.models", lambda: keras.layers.LeakyReLU(alpha=0.1))
    with pytest.raises(FutureWarning):
        call_from("kerasrepr.transfer", deprecated()(print))


def test_one_between_other_libraries_is_not():
    with warnings.catch_warnings(record=True) as shown:
        call_from("tensorflow.python", lambda: warnings.warn("deprecated", DeprecationWarning, stacklevel=2))
    assert len(shown) == 1
