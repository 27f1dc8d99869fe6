import pytest

from gsa_widgets.methods import METHODS


@pytest.fixture(autouse=True)
def unregister_methods():
    """Remove the methods that a test or an example registers."""
    keys = set(METHODS)
    yield
    for key in METHODS.keys() - keys:
        del METHODS[key]
