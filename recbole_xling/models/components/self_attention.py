"""Multi-head self-attention over titles, from a table of each subword's query, key and value.

A table has the shape (subwords, heads, 3, width), and its queries are scaled already. Of each
head's `width`, the first `size` count and the others are zeros.
"""

from collections.abc import Iterator
from typing import Any, override

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from recbole_xling.models.components.shapes import round_up_to_bucket

MAX_SAFE_LOGIT = 60
"""Up to this magnitude, the exponential and a sum of exponentials fit in float32."""

Groups = list[tuple[int, int]]
"""Runs of titles of equal length, as (titles, tokens per title)."""


def compute_table_weights(query_key_value: Tensor, heads: int) -> Tensor:
    """Return the projection that makes a table, with the shape (heads, 3, width, inputs)."""
    query, key, value = query_key_value.view(3, heads, -1, query_key_value.shape[1])
    size = query.shape[1]
    # A GPU's kernel needs a multiple of 8, and a CPU's products are faster with one.
    return functional.pad(torch.stack([query * size**-0.5, key, value], 1), (0, 0, 0, -size % 8))


def apply_fused_attention(table: Tensor, rows: Tensor, mask: Tensor, size: int) -> Tensor:
    """For padded titles, in one kernel. `rows` has each position's row of the table."""
    gathered = functional.embedding(rows, table.flatten(1)).unflatten(2, table.shape[1:])
    query, key, value = (part.transpose(1, 2) for part in gathered.unbind(dim=3))
    # cuDNN's kernel is left out, since it builds a plan for each new shape.
    with sdpa_kernel([SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]):
        context = functional.scaled_dot_product_attention(
            query, key, value, unmask_first_position(mask)[:, None, None], scale=1.0
        )
    return context.transpose(1, 2)[..., :size].flatten(2)


def unmask_first_position(mask: Tensor) -> Tensor:
    """Return the attention mask. An empty title needs one unmasked position too."""
    return functional.pad(mask[:, 1:], (1, 0), value=True)


def apply_packed_attention(table: Tensor, rows: Tensor, groups: Groups, size: int) -> Tensor:
    """For titles that are packed end to end: one output row for each of `rows`.

    Rows of zeros follow, up to `round_up_to_bucket(len(rows))`.
    """
    with torch.autocast(table.device.type, enabled=False):
        return _PackedAttention.apply(table, rows, groups, size)


class _PackedAttention(torch.autograd.Function):
    # Autograd would hold a gathered copy of the table for all tokens, and sum its gradient in the
    # table's bfloat16. This works a group at a time, in cache, and sums in at least float32.

    @staticmethod
    @override
    def forward(ctx: Any, table: Tensor, rows: Tensor, groups: Groups, size: int) -> Tensor:
        _, heads, _, width = table.shape
        output = table.new_empty(round_up_to_bucket(len(rows)), heads, size)
        output[len(rows) :] = 0
        saved = [table]
        for span, (titles, length) in _iterate_groups(groups):
            by_position = rows[span].view(titles, length).T.contiguous()
            query, key, value = _gather_projections(table, by_position)
            weights = _apply_softmax_(query @ key.mT)
            context = (weights @ value).view(titles, heads, length, width)[..., :size]
            output[span].view(titles, length, heads, size).copy_(context.transpose(1, 2))
            if ctx.needs_input_grad[0]:
                saved += [by_position, weights]
        ctx.save_for_backward(*saved)
        ctx.groups = groups
        return output.flatten(1)

    @staticmethod
    @torch.autocast("cpu", enabled=False)
    @override
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None, None]:
        table, *saved = ctx.saved_tensors
        _, heads, _, width = table.shape
        table_gradient = torch.zeros_like(table, dtype=_get_accumulation_dtype(table)).flatten(1)
        largest = max(map(torch.numel, saved[::2]), default=0)
        widened = table_gradient.new_zeros(largest * heads, width)
        for group, (span, (titles, length)) in enumerate(_iterate_groups(ctx.groups)):
            by_position, weights = saved[2 * group : 2 * group + 2]
            query, key, value = _gather_projections(table, by_position)
            context_gradient = gradient[span].reshape(titles, length, heads, -1).transpose(1, 2)
            output_gradient = widened[: titles * heads * length].view(-1, length, width)
            output_gradient.view(titles, heads, length, width)[..., : context_gradient.shape[3]] = (
                context_gradient
            )
            logit_gradient = (output_gradient @ value.mT).mul_(weights)
            logit_gradient.addcmul_(weights, logit_gradient.sum(dim=-1, keepdim=True), value=-1)
            parts = (logit_gradient @ key, logit_gradient.mT @ query, weights.mT @ output_gradient)
            row_gradient = torch.stack([part.transpose(0, 1) for part in parts], dim=2)
            table_gradient.index_add_(
                0, by_position.flatten(), row_gradient.view(titles * length, -1)
            )
        return table_gradient.view_as(table).to(gradient.dtype), None, None, None


def _gather_projections(table: Tensor, by_position: Tensor) -> Tensor:
    """Queries, keys and values. In this order, all titles' heads are one batch without a copy."""
    gathered = functional.embedding(by_position, table.flatten(1)).to(
        _get_accumulation_dtype(table)
    )
    return gathered.view(len(by_position), -1, *table.shape[2:]).permute(2, 1, 0, 3)


def _get_accumulation_dtype(table: Tensor) -> torch.dtype:
    return torch.promote_types(table.dtype, torch.float32)


def _apply_softmax_(logits: Tensor) -> Tensor:
    """An in-place softmax. On rows as short as a title, PyTorch's takes up to ten times as long."""
    minimum, maximum = logits.aminmax()
    if max(-minimum.item(), maximum.item()) > MAX_SAFE_LOGIT:
        logits -= logits.amax(dim=-1, keepdim=True)
    logits.exp_()
    return logits.mul_(logits.sum(dim=-1, keepdim=True).reciprocal_())


def _iterate_groups(groups: Groups) -> Iterator[tuple[slice, tuple[int, int]]]:
    start = 0
    for titles, length in groups:
        if length:
            yield slice(start, start + titles * length), (titles, length)
        start += titles * length
