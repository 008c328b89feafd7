"""A dense layer of the spiking encoders' neurons."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from kgc.compile.embedding.layers import lif_neuron
from kgc.compile.options import Job
from kgc.compile.passes.inhibition import fire_once
from kgc.hardware.chips.target import load_target
from kgc.hardware.engines.event import simulate
from kgc.hardware.errors import InputError
from kgc.hardware.network.edges import Edges
from kgc.hardware.network.ir import SILENT, Input, Network, Population, Projection
from kgc.models.embedding.layers import TimeGrid
from kgc.models.nn.design import LARGEST_WEIGHT, NORMAL_WEIGHT_LIMIT
from kgc.models.nn.plain_spiking import first_spikes
from kgc.models.nn.sources import Rounded
from kgc.models.settings.fields import Architecture, check_fields

# The thresholds that one of the chip's whole numbers stands for.
UNIT = NORMAL_WEIGHT_LIMIT / LARGEST_WEIGHT


class NLIF(nn.Module):
    """Non-leaky integrate-and-fire neurons, each of which hears every input and fires once.

    The layer takes the step in which each input fires, and gives the step in which each neuron
    does. The window has `steps` steps, and that number itself stands for silence. `tau` is the
    synaptic time constant, as a share of the window. `weight` (outputs x inputs) is in thresholds.
    """

    def __init__(self, inputs: int, outputs: int, *, steps: int = 64, tau: float = 0.25) -> None:
        super().__init__()
        check_fields({"steps": steps, "tau": tau}, Architecture)
        self.grid = TimeGrid(steps, tau)
        # A neuron's weights add up to about four thresholds, so that nearly every one fires.
        self.weight = nn.Parameter(4 / inputs + torch.randn(outputs, inputs) / math.sqrt(inputs))

    def forward(self, spikes: Tensor) -> Tensor:
        """Compute the neurons' steps (... x outputs) from the inputs' (... x inputs)."""
        outputs, inputs = self.weight.shape
        if spikes.shape[-1:] != (inputs,) or spikes.isnan().any():
            raise InputError(f"this NLIF needs the steps of {inputs} inputs in each row.")
        self.weight.data.clamp_(-NORMAL_WEIGHT_LIMIT, NORMAL_WEIGHT_LIMIT)
        whole = Rounded.apply(self.weight.T, UNIT)
        exact = spikes.reshape(-1, inputs).to(whole.dtype).clamp(0, self.grid.steps)
        sent = exact.detach().round() + (exact - exact.detach())
        steps = first_spikes(sent, (whole * UNIT).expand(len(sent), -1, -1), self.grid)
        if not self.training and len(sent):
            simulated = self._simulate(*(x.detach().int().cpu().numpy() for x in (sent, whole)))
            steps = torch.tensor(simulated).to(steps) + (steps - steps.detach())
        return steps.view(*spikes.shape[:-1], outputs)

    def _simulate(self, sent: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Run the layer in the chip's whole numbers, with a copy of it for each row."""
        rows, steps = np.arange(len(sent)), self.grid.steps
        used = np.ones((len(sent), weights.shape[1]), bool)
        neurons = Population("neurons", lif_neuron(UNIT, self.grid), rows, used)
        edges = Edges.one_each(rows)
        synapses = Projection.of_matrices("synapses", "input", "neurons", edges, weights[None])
        network = Network(steps, [Input("input", *sent.shape)], [neurons], [synapses], ["neurons"])
        network = fire_once(network, Job(load_target("loihi2"), []))
        stimulus = {"input": (np.arange(steps)[:, None, None] == sent).astype(np.int32)}
        fired = simulate(network, stimulus)["neurons"].output
        return np.where(fired == SILENT, steps, fired)

    def extra_repr(self) -> str:
        outputs, inputs = self.weight.shape
        return f"inputs={inputs}, outputs={outputs}, steps={self.grid.steps}"
