"""The registry of methods, which ``run``, the advice, the explorer and the report all read."""

from ..errors import create_unknown_name_error
from .emulator import plan as emulator
from .given_data import delta, forest, hdmr, linear, pawn, pearson, rbd_fast, rsa
from .local import shap
from .method import Method
from .reliance import plan as reliance
from .screening import dgsm, morris, screen
from .variance import efast, shapley, sobol

#: In order of preference: the first suitable method leads the ranking and is budgeted first.
METHODS: dict[str, Method] = {
    module.METHOD.key: module.METHOD
    for module in (
        *(reliance, shapley, sobol, emulator, morris, screen),
        *(rbd_fast, delta, pawn, linear, pearson, forest, shap),
        *(efast, dgsm, hdmr, rsa),
    )
}
BUILT_IN_KEYS = frozenset(METHODS)


def get_method(name: str) -> Method:
    """Look up a method, ignoring the case of ``name``."""
    try:
        return METHODS[str(name).strip().lower().replace("-", "_")]
    except KeyError:
        raise create_unknown_name_error("method", name, METHODS) from None
