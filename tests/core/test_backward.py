"""The parts of a gradient pass that know nothing of ComfyUI."""

from unittest.mock import patch

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from conform_core.backward import attention
from conform_core.backward.remembered import Remembered
from conform_core.backward.saved import copy_of


@pytest.mark.parametrize("rows", [1, 13])
def test_a_padded_mask_is_copied_with_its_strides_and_is_not_expanded(rows):
    mask = F.pad(torch.rand(1, 1, rows, 13), (0, 3))[..., :13].expand(2, 24, 13, 13)
    expected, copy = mask.clone(), copy_of(mask)
    mask.untyped_storage().fill_(0)
    assert torch.equal(copy, expected)
    assert copy.stride() == mask.stride()
    assert copy.untyped_storage().nbytes() <= mask.untyped_storage().nbytes()


@given(st.integers(1, 400), st.sampled_from([None, 1, 7]), st.booleans(), st.sampled_from([1, 2, 4]), st.booleans())
def test_chunked_attention_has_the_value_and_gradient_of_pytorchs(chunk, mask_rows, is_boolean, key_heads, scaled):
    draw = torch.Generator().manual_seed(chunk)
    shapes = (2, 4, 7, 8), (2, key_heads, 5, 8), (2, key_heads, 5, 3), (2, 4, 7, 3)
    *inputs, weights = (torch.randn(shape, generator=draw, requires_grad=True) for shape in shapes)
    mask = mask_rows and torch.randn(2, 1, mask_rows, 5, generator=draw)
    mask = mask > 0 if mask_rows and is_boolean else mask

    def run():
        output = F.scaled_dot_product_attention(*inputs, mask, scale=0.9 if scaled else None, enable_gqa=True)
        return output, (output * weights).sum()

    expected, loss = run()
    with patch.object(attention, "CHUNK", chunk):
        with attention.ChunkingAttention():
            ours, our_loss = run()
        gradients = torch.autograd.grad(our_loss, inputs)
    assert "Chunked" in ours.grad_fn.name()
    torch.testing.assert_close((ours, *gradients), (expected, *torch.autograd.grad(loss, inputs)))


def test_an_output_is_remembered_only_while_it_and_its_input_are_as_they_were():
    remembered, layer, x = Remembered(), torch.nn.Identity(), torch.ones(3)

    def run(x):
        return remembered.run(layer, torch.neg, x)

    first = run(x)
    assert run(x.clone()) is first
    first += 1
    assert torch.equal(run(x), -x)
    assert torch.equal(run(2 * x), -2 * x)
    assert run((2 * x).requires_grad_()).requires_grad
