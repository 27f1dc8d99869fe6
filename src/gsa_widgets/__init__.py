"""Global sensitivity analysis as a live Jupyter widget.

``GSAExplorer(model, X)`` shows which inputs drive a model, and ``Study`` does the same headless.
"""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

from ._version import __version__
from .errors import GSAError, InputError, LimitError, MissingRunsError, ModelError
from .inputs import groups
from .inputs.from_declaration import Levels
from .methods.custom import register_method
from .models.command import CommandModel
from .study import Study

if TYPE_CHECKING:
    from .ui.explorer import GSAExplorer

__all__ = [
    "CommandModel",
    "GSAError",
    "GSAExplorer",
    "InputError",
    "Levels",
    "LimitError",
    "MissingRunsError",
    "ModelError",
    "Study",
    "__version__",
    "groups",
    "register_method",
]


def __getattr__(name: str) -> Any:
    # Headless users should not wait for the widget libraries.
    if name == "GSAExplorer":
        from .ui.explorer import GSAExplorer

        return GSAExplorer
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def load_ipython_extension(ipython: Any) -> None:
    """Register ``%gsa`` and ``%%gsa``. IPython calls this for ``%load_ext gsa_widgets``."""
    from .ui.magic import GSAMagics

    ipython.register_magics(GSAMagics)


# Importing the package is enough for `%gsa`. IPython 7, as in Colab, has no lazy magics.
if "IPython" in sys.modules and (_shell := sys.modules["IPython"].get_ipython()):
    if hasattr(_shell.magics_manager, "register_lazy"):
        _shell.magics_manager.register_lazy("gsa", __name__)
    else:
        load_ipython_extension(_shell)
