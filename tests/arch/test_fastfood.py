"""The Fastfood projection."""

import numpy as np
import pytest
import scipy.linalg
import torch

from recap_lib.arch.models.fastfood import Fastfood


@pytest.mark.parametrize(("outputs", "inputs"), [(2500, 7), (3000, 1500)])
def test_fastfood_equals_its_dense_matrix(outputs, inputs):
    matrix = Fastfood(outputs, inputs, 0)
    h = scipy.linalg.hadamard(matrix.signs.shape[1]).astype(np.float32)
    blocks = zip(matrix.gaussians.numpy(), matrix.order.numpy(), matrix.signs.numpy(), strict=True)
    dense = np.vstack([(h * g) @ (h * b)[p][:, :inputs] for g, p, b in blocks])[:outputs]
    theta, gradient = torch.randn(inputs, requires_grad=True), torch.randn(outputs)
    np.testing.assert_allclose(matrix(theta).detach(), dense @ theta.detach().numpy(), atol=1e-4)
    matrix(theta).backward(gradient)
    np.testing.assert_allclose(theta.grad, dense.T @ gradient.numpy(), atol=1e-4)
    np.testing.assert_allclose(np.linalg.norm(dense, axis=0), 1, atol=0.1)
