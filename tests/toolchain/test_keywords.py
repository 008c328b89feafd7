import inspect

import pytest

import kgc

CALLS = [getattr(kgc, name) for name in kgc.__all__ if inspect.isfunction(getattr(kgc, name))]
CALLS += [getattr(kgc.attributes, name) for name in kgc.attributes.__all__]
METHODS = "query score score_stream suggest similar evaluate explain traces verify update"
CALLS += [kgc.Session, *(getattr(kgc.Session, name) for name in METHODS.split())]


@pytest.mark.parametrize("call", CALLS, ids=lambda call: call.__qualname__)
def test_an_unknown_keyword_is_an_input_error(call):
    with pytest.raises(kgc.InputError, match="'banana'"):
        call(banana=1)


@pytest.mark.parametrize(
    ("call", "wrong", "right"),
    [
        (kgc.query, "topk", "top"),
        (kgc.evaluate, "colums", "columns"),
        (kgc.suggest, "engin", "engine"),
        (kgc.train, "epoch", "epochs"),
        (kgc.train, "ouput", "output"),
        (kgc.tune, "headers", "header"),
    ],
)
def test_the_right_keyword_is_suggested(call, wrong, right):
    with pytest.raises(kgc.InputError, match=f"Did you mean '{right}'"):
        call(**{wrong: 1})
