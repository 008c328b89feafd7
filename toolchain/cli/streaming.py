"""Answering claims from standard input, each as it arrives."""

import json
import sys
from typing import Any

from kgc.api.calls import open_session
from kgc.cli.display import claim_row, named_cell
from kgc.hardware.errors import InputError
from kgc.runtime.labels import as_labelled, with_labels


def score_stream(source: str, as_json: bool, **options: Any) -> None:
    """Print each claim's verdict at once. In JSON, each result and each comma has its own line."""
    if {"least_plausible_first", "top"} & options.keys():
        raise InputError("a stream is answered in its order. Leave out --top and the sorting.")
    if "output" in options:
        raise InputError("a stream is answered on standard output. For -o, give a file of claims.")
    session, rest = open_session(source, options)  # type: ignore[arg-type]
    with session:
        results = session.score_stream(sys.stdin.buffer, **rest)
        if as_json:
            opening = json.dumps(session.snapshot.ran).removesuffix("}")
            print(f'{opening}, "results": [', flush=True)
        try:
            for number, result in enumerate(results):
                if as_json:
                    separator = ",\n" if number else ""
                    print(separator + json.dumps(result), flush=True)
                    continue
                labels = with_labels(session.model.graph, result).get("labels", {})
                row = claim_row(as_labelled(result, labels))  # type: ignore[arg-type]
                print("\t".join(named_cell(*each) for each in row.items()).rstrip(), flush=True)
        finally:
            if as_json:
                print("]}", flush=True)
