"""Whatever number of a stored file is edited, the file is refused or gives finite answers."""

import copy
import functools
import json
import random

import numpy as np
import pytest

import kgc
from kgc.attributes.head import Head
from kgc.compile.program import Program
from kgc.hardware.host import records
from kgc.storage.files import read_item
from tests.graphs import clubs
from tests.toolchain.test_files import FIXTURES

EXTREMES = {float: [0, -1, 3e38, -3e38, 1e-38], int: [0, -1, 2**31 - 1, 10**30]}
FACT = "person0.0", "knows", "person0.1"


@pytest.fixture(scope="module")
def program():
    model = kgc.train(clubs(2, 4), dimension=8, messages=4, epochs=3, channels=2, hops=2)
    model, _ = kgc.update(model, add=[("Ada", "knows", "person0.0")])
    return kgc.compile_model(model, tolerance=1)


def numbers(part, path=()):
    """The path and the value of each number in a header."""
    if isinstance(part, dict | list):
        for key in part if isinstance(part, dict) else range(len(part)):
            yield from numbers(part[key], (*path, key))
    elif type(part) in EXTREMES:
        yield path, part


def edits(item, seed):
    """For each number and each array: its name, and the item's parts with that one made extreme."""
    header, arrays = records.flatten(item)
    header, rng = json.loads(json.dumps(header)), random.Random(seed)
    for (*parents, key), value in numbers(header):
        edited = copy.deepcopy(header)
        holder = functools.reduce(lambda part, step: part[step], parents, edited)
        holder[key] = rng.choice(EXTREMES[type(value)])
        yield f"{parents} {key} = {holder[key]}", edited, arrays
    for name, array in arrays.items():
        whole = array.dtype.kind in "iu"
        value = rng.choice([0, np.iinfo(array.dtype).max] if whole else EXTREMES[float])
        edited = array.copy()
        edited.flat[: 1 if whole else None] = value
        yield f"{name} = {value}", header, arrays | {name: edited}


def answers(item):
    if isinstance(item, Head):
        return kgc.attributes.predict(item, all=True)
    session = kgc.Session(item)
    found = [session.query(subject="Ada", relation="knows"), session.score([FACT])]
    if isinstance(item, Program):
        session.update(remove=[FACT])
        found.append(session.source.summary)
    return found


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("kind", ["model", "program", "head"])
def test_every_edited_number_is_refused_or_harmless(program, kind):
    head = read_item(FIXTURES / "v2-head.pt", Head)
    item, refused = {"model": program.model, "program": program, "head": head}[kind], 0
    for name, header, arrays in edits(item, seed=0):
        try:
            edited = records.restore(type(item), header, arrays)
        except Exception:  # `load` takes any failure here for damage.
            refused += 1
            continue
        try:
            json.dumps(answers(edited), allow_nan=False)
        except kgc.InputError, kgc.ChipError:
            pass
        except Exception as error:
            pytest.fail(f"{name}: {error!r}")
    assert refused > 20


@pytest.mark.parametrize(
    ("path", "value"), [("layers.1.pace_step", 0), ("match.weights", 3e38), ("wave.quantum", 0)]
)
def test_a_value_out_of_range_exits_2(cli, program, path, value):
    model = copy.deepcopy(program.model)
    *parents, key = path.split(".")
    part = functools.reduce(
        lambda x, k: x[int(k)] if k.isdecimal() else getattr(x, k), parents, model
    )
    vars(part)[key] = vars(part)[key] * 0 + value
    kgc.save(model, "edited.pt")
    assert "damaged" in cli("query", "edited.pt", "--subject", "Ada", "--relation", "knows", code=2)
