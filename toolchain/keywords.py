"""Refusing a keyword that a function does not have, and suggesting the one that was meant."""

import dataclasses
import functools
import inspect
from annotationlib import Format
from collections.abc import Callable
from typing import Any, Unpack, get_args, get_origin

from kgc.hardware.errors import unknown_name


def known_keywords[F: Callable[..., Any]](*settings: Any) -> Callable[[F], F]:
    """Accept only a function's parameters, the keys it unpacks, and the fields of `settings`."""

    def decorate(function: Callable[..., Any]) -> Any:
        @functools.cache
        def known() -> list[str]:
            names = [spec.name for kind in settings for spec in dataclasses.fields(kind)]
            signature = inspect.signature(function, annotation_format=Format.FORWARDREF)
            for name, parameter in signature.parameters.items():
                if get_origin(parameter.annotation) is Unpack:
                    names += get_args(parameter.annotation)[0].__annotations__
                elif parameter.kind is not parameter.VAR_KEYWORD and name != "self":
                    names.append(name)
            return names

        @functools.wraps(function)
        def checking(*given: Any, **keywords: Any) -> Any:
            for name in keywords:
                if name not in known():
                    raise unknown_name("setting" if settings else "option", name, known())
            return function(*given, **keywords)

        return checking

    return decorate
