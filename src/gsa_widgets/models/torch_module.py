"""A ``torch.nn.Module``, evaluated on its own device without changing its state."""

import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import torch

from .._types import EncodedRows, FloatArray, IndexArray
from ..designs.design import Design
from ..designs.pick_freeze import is_standard_hybrid_design
from ..errors import ModelError, format_names
from ..inputs.space import InputSpace
from .base import BatchModelAdapter, halve_batch_size, is_out_of_memory
from .output_transform import OutputSelector, is_logit, select_output_columns, transform_outputs
from .outputs import ONE_ROW_HINT, RawOutputs, parse_batch_output

#: A backward pass keeps every activation, so its batches are small.
_MAX_GRADIENT_CELLS = 1 << 18
#: Held while a module's mode is switched, because studies in several threads may share a module.
_mode_lock = threading.RLock()


class TorchAdapter(BatchModelAdapter):
    """Calls the module on one tensor of shape ``(rows, inputs)``."""

    #: Whether the last successful call had integer inputs, as an embedding needs.
    _has_integer_inputs: bool | None = None
    _max_gradient_batch_size = sys.maxsize

    def __init__(self, source: Any, is_vectorized: bool = True) -> None:
        super().__init__(source)
        self.is_vectorized = is_vectorized

    @property
    def device(self) -> str:
        return str(self._get_device_and_dtype()[0])

    def predict_batch(self, space: InputSpace, design: Design, index: IndexArray) -> RawOutputs:
        device, dtype = self._get_device_and_dtype()
        errors: list[Exception] = []
        with _use_eval_mode(self.source), torch.no_grad():
            for use_int in self._get_integer_input_candidates(space):
                rows = _build_rows_on_device(space, design, index, device, dtype)
                if use_int and rows.is_floating_point() and not rows.equal(rows.round()):
                    continue
                try:
                    returned = self._run_forward_pass(rows.to(torch.int64 if use_int else dtype))
                except Exception as error:
                    if is_out_of_memory(error):
                        raise
                    errors.append(error)
                else:
                    self._has_integer_inputs = use_int
                    return parse_batch_output(returned, len(index), self.get_call_hint(space))
        raise errors[0]

    def get_call_hint(self, space: InputSpace) -> str:
        return ONE_ROW_HINT if self.is_vectorized else ""

    def supports_gradients(self, space: InputSpace, output: OutputSelector) -> bool:
        return not callable(output) and not space.has_levels

    def compute_gradients(
        self, space: InputSpace, rows: EncodedRows, output: OutputSelector
    ) -> FloatArray | None:
        """Differentiate with one backward pass per output."""
        if not self.supports_gradients(space, output):
            return None
        parts: list[FloatArray] = []
        start = 0
        while start < len(rows):
            step = min(max(1, _MAX_GRADIENT_CELLS // len(space)), self._max_gradient_batch_size)
            batch = rows[start : start + step]
            try:
                parts.append(self._compute_batch_gradients(batch, output))
                start += len(batch)
            except Exception as error:
                if not is_out_of_memory(error):
                    return None
                self._max_gradient_batch_size = halve_batch_size(len(batch), error)
        return np.concatenate(parts)

    def _compute_batch_gradients(self, rows: EncodedRows, output: OutputSelector) -> FloatArray:
        device, dtype = self._get_device_and_dtype()
        with _use_eval_mode(self.source), torch.inference_mode(False), torch.enable_grad():
            x = _copy_to_device(rows, device, dtype).to(dtype).requires_grad_()
            returned = self._run_forward_pass(x.clone())  # A leaf forbids in-place operations.
            raw, schema = parse_batch_output(returned, len(rows))
            y = _stack_output_tensors(returned, len(rows))
            columns = select_output_columns(output, schema)
            # Unlike `backward`, `grad` does not modify the parameters' gradients.
            slopes = [torch.autograd.grad(y[:, j].sum(), x, retain_graph=True)[0] for j in columns]
        gradients = torch.stack(slopes, dim=-1).cpu().double().numpy()
        if is_logit(output, schema):
            p, logits = raw[:, columns], transform_outputs(output, raw, schema)[0]
            # Where the probability is clipped, the logit's derivative is 0.
            inside = np.isclose(p * (1 + np.exp(-logits)), 1, 0, 1e-12)
            gradients *= np.divide(1, p * (1 - p), out=np.zeros_like(p), where=inside)[:, None]
        return gradients

    def _run_forward_pass(self, batch: Any) -> Any:
        if self.is_vectorized:
            return self.source(batch)
        return torch.utils.data.default_collate([self.source(row) for row in batch])

    def _get_device_and_dtype(self) -> tuple[Any, Any]:
        """Return the module's device and float dtype, which the user may change between runs."""
        device = None
        for tensor in chain(self.source.parameters(), self.source.buffers()):
            device = device or tensor.device
            if tensor.is_floating_point():
                return device, tensor.dtype
        return device or torch.device("cpu"), torch.float64

    def _get_integer_input_candidates(self, space: InputSpace) -> tuple[bool, ...]:
        """Return the choices of integer or float inputs to try, the likelier first."""
        if self._has_integer_inputs is None:
            has_embedding = any(isinstance(m, torch.nn.Embedding) for m in self.source.modules())
            return (True, False) if has_embedding and space.dtype.kind != "f" else (False, True)
        return (True, False) if self._has_integer_inputs else (False,)


@contextmanager
def _use_eval_mode(module: Any) -> Iterator[None]:
    """Put a module in eval mode, then restore the mode of every submodule."""
    with _mode_lock:
        modes = [(submodule, submodule.training) for submodule in module.modules()]
        if any(training for _, training in modes):
            module.eval()
            try:
                yield
            finally:
                for submodule, training in modes:  # Parents come first: `train` is recursive.
                    if submodule.training != training:
                        submodule.train(training)
            return
    yield


def _build_rows_on_device(
    space: InputSpace, design: Design, index: IndexArray, device: Any, float_dtype: Any
) -> Any:
    """Build rows of a design. Of a hybrid design, only the base rows are copied to the device."""
    copy = partial(_copy_to_device, device=device, float_dtype=float_dtype)
    if space.has_levels:
        return copy(_decode_numeric_rows(space, design.build_rows(index)))
    if not is_standard_hybrid_design(design):
        return copy(design.build_rows(index))
    blocks, slots = np.divmod(index, design.block_size)
    blocks, inverse = np.unique(blocks, return_inverse=True)
    base, other = copy(design.base[blocks]), copy(design.other[blocks])
    ranks = copy(design.get_group_ranks(blocks))[:, copy(design.grouping.labels)]
    first, stop, inverted = (copy(bound[:, None]) for bound in design.get_rank_windows(slots))
    if len(blocks) > 1:
        rows = copy(inverse)
        base, other, ranks = base[rows], other[rows], ranks[rows] if len(ranks) > 1 else ranks
    return torch.where(((ranks >= first) & (ranks < stop)) ^ inverted, other, base)


def _copy_to_device(array: EncodedRows, device: Any, float_dtype: Any) -> Any:
    """Copy an array without widening its dtype, so that int8 genotypes transfer as bytes."""
    if array.dtype.kind == "u" and array.itemsize > 1:  # Torch has few operations on these.
        array = array.astype(np.int64)
    tensor = torch.tensor(array)
    # Some devices lack float64. float32 keeps an embedding's indices exact.
    use_float32 = tensor.dtype == torch.float64 and float_dtype != torch.float64
    return (tensor.float() if use_float32 else tensor).to(device)


def _decode_numeric_rows(space: InputSpace, rows: EncodedRows) -> FloatArray:
    """Replace each category's code with its numeric level."""
    frame = space.to_frame(rows)
    try:
        if any(dtype.kind in "mM" for dtype in frame.dtypes):
            raise TypeError
        return frame.to_numpy(dtype=float, na_value=np.nan)
    except (TypeError, ValueError):
        names = (n for n, c in zip(space.names, space.columns, strict=True) if c.levels is not None)
        raise ModelError(
            f"A torch module takes numbers, but X holds text or dates (see {format_names(names)}). "
            "Encode them in X, or pass a function that encodes a batch and calls the module."
        ) from None


def _stack_output_tensors(returned: Any, n: int) -> Any:
    """Concatenate the returned tensors in the column order of `parse_batch_output`."""
    if isinstance(returned, Mapping | tuple):
        parts = returned.values() if isinstance(returned, Mapping) else returned
        return torch.hstack([_stack_output_tensors(part, n) for part in parts])
    return returned.reshape(n, -1)
