"""An answer network that stays loaded on an engine between queries."""

import os
import weakref
from contextlib import ExitStack

from kgc.compile.answering.asking import QueryEncoder
from kgc.hardware.engines.engine import Engine, Loaded
from kgc.hardware.errors import EngineError
from kgc.hardware.host.locks import Lock
from kgc.hardware.network.ir import Outputs, Stimuli
from kgc.runtime.runs import load_network
from kgc.runtime.verification import require_agreement


class Connection:
    """Loads the `encoder`'s network at first use, and again after a failure, a fork or `close`."""

    def __init__(self, engine: Engine, encoder: QueryEncoder) -> None:
        self.encoder = encoder
        self._engine = engine
        self._lock = Lock()
        self._open = ExitStack()
        self._loaded: tuple[Loaded, int] | None = None
        weakref.finalize(self, self._open.close)

    def run_many(self, stimuli: Stimuli) -> Outputs:
        """Run some queries. On `event`, calls run side by side; Lava takes one at a time."""
        with self._lock:
            try:
                loaded = self._load()
                if self._engine.name != "event":
                    return loaded.run_many(stimuli)
            except EngineError, KeyboardInterrupt:
                # An engine that was stopped halfway would spoil the next call.
                self.close()
                raise
        return loaded.run_many(stimuli)

    def _load(self) -> Loaded:
        if self._loaded and self._loaded[1] == os.getpid():
            return self._loaded[0]
        self.close()
        loaded = self._open.enter_context(load_network(self._engine, self.encoder.network))
        if self._engine.on_board:
            require_agreement(self.encoder, loaded)
        self._loaded = loaded, os.getpid()
        return loaded

    def close(self) -> None:
        with self._lock:
            self._loaded = None
            self._open.close()
