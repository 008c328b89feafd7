"""A stored model's vectors in floating point, exactly as training computed them."""

import numpy as np
import torch

from kgc.models.encoders.stack import LayerStack
from kgc.models.graph.wiring import Wiring, wire_graph
from kgc.models.trained import TrainedModel


@torch.no_grad()
def float_vectors(model: TrainedModel, wiring: Wiring | None = None) -> np.ndarray:
    stack = LayerStack(model.settings, model.filters)
    first = stack.first_layer(torch.tensor(model.own, dtype=torch.float32))
    return stack(first, wiring or wire_graph(model.graph, model.settings))[0].numpy()
