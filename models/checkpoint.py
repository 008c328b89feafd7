"""The `model.pt` format: tensors and one JSON header, read with `weights_only=True`."""

import json
from collections.abc import Mapping
from typing import IO, Any

import numpy as np
import torch

from kgc.models.errors import InputError
from kgc.models.trained import TrainedModel

VERSION = 2
MODEL = "kgc-model"
HEAD = "kgc-attribute-head"
_DESCRIPTIONS = {
    MODEL: "a model from `kgc train`",
    HEAD: "an attribute head from `kgc attributes train`",
}


def write_archive(
    file: IO[bytes],
    kind: str,
    header: Mapping[str, Any],
    arrays: Mapping[str, np.ndarray],
    **extra: Any,
) -> None:
    tensors = {name: torch.tensor(array) for name, array in arrays.items()}
    torch.save(
        {
            "format": kind,
            "version": VERSION,
            "header": json.dumps(header),
            "arrays": tensors,
            **extra,
        },
        file,
    )


def read_archive(file: IO[bytes], kind: str) -> dict[str, Any]:
    content = torch.load(file, map_location="cpu", weights_only=True)
    if content["format"] != kind:
        raise InputError(
            f"it is {_DESCRIPTIONS[content['format']]}, and this needs {_DESCRIPTIONS[kind]}."
        )
    if content["version"] > VERSION:
        raise InputError(
            f"it has format {content['version']}, and this kgc reads up to {VERSION}. Upgrade kgc."
        )
    arrays = {name: tensor.numpy() for name, tensor in content["arrays"].items()}
    return {**content, "header": json.loads(content["header"]), "arrays": arrays}


def write_model(model: TrainedModel, file: IO[bytes]) -> None:
    write_archive(file, MODEL, *model.flatten(), resume=model.resume_state)


def read_model(file: IO[bytes]) -> TrainedModel:
    content = read_archive(file, MODEL)
    return TrainedModel.restore(content["header"], content["arrays"], content["resume"])
