"""What exporters spell out in primitives becomes one step again."""

import numpy as np
import pytest

from tests.models import Net, check, descriptions

CHAINS = {
    "silu": lambda n, x: n.Mul(x, n.Sigmoid(x)),
    "gelu": lambda n, x: n.Mul(n.Mul(x, n.Add(n.Erf(n.Div(x, 2**0.5)), 1.0)), 0.5),
    "gelu by tanh": lambda n, x: n.Mul(
        n.Mul(x, 0.5), n.Add(n.Tanh(n.Mul(n.Add(x, n.Mul(n.Pow(x, 3.0), 0.044715)), 0.7978846)), 1.0)
    ),
    "hard swish": lambda n, x: n.Div(n.Mul(x, n.Clip(n.Add(x, 3.0), 0.0, 6.0)), 6.0),
    "inverse root": lambda n, x: n.Div(3.0, n.Sqrt(n.Add(n.Exp(x), 1.0))),
}


@pytest.mark.parametrize("name", CHAINS)
def test_a_chain_of_functions_is_one_table(tmp_path, name):
    net = Net()
    CHAINS[name](net, net.input(1, 40))
    assert len(descriptions(check(net, tmp_path, min_sqnr=38))) == 1


@pytest.mark.parametrize("centred", [True, False])
@pytest.mark.parametrize("divides", [True, False])
def test_a_normalization_in_primitives_is_one_step(tmp_path, centred, divides):
    net = Net()
    x = net.input(1, 5, 16)
    x = net.Sub(x, net.ReduceMean(x, axes=[-1])) if centred else x
    root = net.Sqrt(net.Add(net.ReduceMean(net.Pow(x, 2.0) if divides else net.Mul(x, x), axes=[-1]), 1e-5))
    y = net.Div(x, root) if divides else net.Mul(x, net.Reciprocal(root))
    net.Add(net.Mul(y, net.random.uniform(0.5, 2, 16)), net.normal(16))
    assert len(descriptions(check(net, tmp_path, min_sqnr=38))) == 1


@pytest.mark.parametrize("by_where", [True, False])
def test_attention_with_a_causal_mask(tmp_path, by_where):
    net, seen = Net(), np.tri(6, dtype=bool)
    x = net.input(1, 6, 8)
    query, key, value = (net.MatMul(x, net.normal(8, 8)) for _ in range(3))
    scores = net.Mul(net.Einsum(query, key, equation="bid,bjd->bij"), 0.3)
    masked = net.Where(seen, scores, -np.inf) if by_where else net.Add(scores, np.where(seen, 0, -1e9))
    net.MatMul(net.Softmax(masked), value)
    check(net, tmp_path)
