"""Lava's fixed-point CPU models, made to begin every run at rest.

All arithmetic stays Lava's. `Var.set` would do the same, but takes longer than a new start.
"""

from typing import Any

from lava.magma.core.run_configs import Loihi2SimCfg
from lava.proc.dense.models import PyDenseModelBitAcc
from lava.proc.dense.process import Dense
from lava.proc.lif.models import PyLifModelBitAcc
from lava.proc.lif.process import LIF
from lava.proc.sparse.models import PySparseModelBitAcc
from lava.proc.sparse.process import Sparse


def rerunning_config(steps: int) -> Loihi2SimCfg:
    def cleared(model: Any, *state: str) -> type:
        class Cleared(model):
            def run_spk(self) -> None:
                if (self.time_step - 1) % steps == 0:
                    for name in state:
                        getattr(self, name)[:] = 0
                super().run_spk()

        return Cleared

    models = {
        LIF: cleared(PyLifModelBitAcc, "u", "v"),
        Dense: cleared(PyDenseModelBitAcc, "a_buff"),
        Sparse: cleared(PySparseModelBitAcc, "a_buff"),
    }
    return Loihi2SimCfg(select_tag="fixed_pt", exception_proc_model_map=models)
