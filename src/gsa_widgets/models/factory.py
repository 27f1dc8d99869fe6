"""Select the adapter for a user's model."""

import sys
from typing import Any

from ..errors import InputError
from .adapters import BatchFunctionAdapter, KerasAdapter, RowFunctionAdapter
from .base import ModelAdapter
from .command import CommandAdapter, CommandModel
from .estimators import EstimatorAdapter
from .trees.adapter import TreeEnsembleAdapter, is_tree_model


def create_adapter(source: Any, is_vectorized: bool = True) -> ModelAdapter:
    if isinstance(source, type):
        raise InputError(f"model is the class {source.__name__}. Pass a fitted instance of it.")
    if isinstance(source, CommandModel):
        return CommandAdapter(source)
    if hasattr(source, "predict_on_batch"):
        return KerasAdapter(source)
    if "torch" in sys.modules and isinstance(source, sys.modules["torch"].nn.Module):
        from .torch_module import TorchAdapter

        return TorchAdapter(source, is_vectorized)
    if hasattr(source, "predict"):
        return TreeEnsembleAdapter(source) if is_tree_model(source) else EstimatorAdapter(source)
    if callable(source):
        return BatchFunctionAdapter(source) if is_vectorized else RowFunctionAdapter(source)
    raise InputError(
        f"model cannot be a {type(source).__name__}. Pass a function, a fitted estimator or None "
        "first, then X. For data alone, use Study(X=X, y=y)."
    )
