from . import attributes as attributes
from . import nn as nn
from .api.calls import (
    embeddings,
    evaluate,
    explain,
    query,
    run,
    score,
    similar,
    suggest,
    traces,
    update,
    verify,
)
from .api.compiling import compile_model, lava_graph
from .api.demonstration import demo
from .api.describing import info, report, schema
from .api.exporting import export
from .api.importing import from_pykeen, import_embeddings
from .api.setting_up import setup
from .api.splitting import split
from .api.sweeping import sweep
from .api.torch_models import from_torch
from .api.training import TrainingInterrupted, read_graph, train
from .api.tuning import tune
from .hardware.errors import ChipError, EngineError, InputError
from .runtime.session import Session
from .runtime.spikes import Spikes
from .storage.files import load, save

__all__ = ["ChipError", "EngineError", "InputError", "Session", "Spikes", "TrainingInterrupted"]
__all__ += ["attributes", "compile_model", "demo", "embeddings", "evaluate", "explain", "export"]
__all__ += ["info", "lava_graph", "load", "query", "report", "run", "save", "schema", "score"]
__all__ += ["setup", "similar", "split", "suggest", "sweep", "traces", "train", "tune"]
__all__ += ["update", "verify"]
__all__ += ["from_pykeen", "from_torch", "import_embeddings", "nn", "read_graph"]
