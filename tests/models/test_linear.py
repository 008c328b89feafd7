import numpy as np
import pytest
import torch

from kgc.models.graph.graph import build_graph
from kgc.models.graph.wiring import NeighbourRule, select_edges, wire_graph
from kgc.models.nn.design import draw_filters
from kgc.models.nn.linear import DenseConvolution, SparseConvolution
from kgc.models.settings.fields import Architecture
from tests.graphs import clubs
from tests.peers import rgcn_conv_like

GRAPH = build_graph(clubs(2, 5), [])
RULE = NeighbourRule(by_relation=True)
DENSE = Architecture(model="rgcn", dimension=6, messages=0, filters="dense", filter_law="normal")
WIRING, FILTERS = wire_graph(GRAPH, RULE), draw_filters(DENSE, 4, 0, 0)


def with_gradients(function, *parameters):
    vectors = torch.randn(
        WIRING.nodes, 6, generator=torch.Generator().manual_seed(0)
    ).requires_grad_()
    output = function(vectors)
    return output, *torch.autograd.grad(output.square().sum(), [vectors, *parameters])


@pytest.mark.parametrize("kind", [DenseConvolution, SparseConvolution])
def test_convolution_equals_pytorch_geometric(kind):
    layer = kind(FILTERS, trained=False)
    peer = rgcn_conv_like(DenseConvolution(FILTERS, False), select_edges(GRAPH, RULE))
    torch.testing.assert_close(
        with_gradients(lambda x: layer(x, WIRING)), with_gradients(peer), rtol=1e-4, atol=1e-2
    )
    np.testing.assert_array_equal(layer.filters().weights, FILTERS.weights)
    vectors, wanted = torch.randn(len(GRAPH.entities), 6), torch.tensor([1, 4, 5])
    torch.testing.assert_close(peer(vectors, wanted), peer(vectors)[wanted], rtol=1e-4, atol=1e-2)


def test_kernel_gradients_equal_plain_torch():
    layer = SparseConvolution(FILTERS, trained=True)
    ours, plain = (
        with_gradients(lambda x, f=f: f(x, WIRING), layer.weights) for f in (layer, layer.plain)
    )
    torch.testing.assert_close(ours, plain, rtol=1e-4, atol=1e-2)


def test_dense_and_sparse_forms_give_their_weights_the_same_gradient():
    dense, sparse = DenseConvolution(FILTERS, True), SparseConvolution(FILTERS, True)
    dense.matrices.data = with_gradients(lambda x: dense(x, WIRING), dense.matrices)[-1]
    expected = with_gradients(lambda x: sparse(x, WIRING), sparse.weights)[-1]
    np.testing.assert_allclose(dense.filters().weights, expected, rtol=1e-4, atol=1e-2)


def test_cap_lets_relations_take_turns():
    facts = [("hub", "common", f"leaf{k}") for k in range(50)] + [("hub", "rare", "one")]
    graph = build_graph(facts, [])
    edges = select_edges(graph, NeighbourRule(most=4))
    heard = [graph.entities[source] for source in edges.source[edges.target == 0]]
    assert len(heard) == 4
    assert "one" in heard
