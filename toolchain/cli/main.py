"""Calls the function behind a command, prints its result, and turns errors into exit codes."""

import gc
import io
import json
import os
import signal
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import kgc
from kgc.cli.arguments import CONFIG, build_parser
from kgc.hardware.errors import ChipError, EngineError, InputError
from kgc.hardware.host.memory import naming_lack_of_memory
from kgc.storage.outputs import check_unnamed, open_descriptor

DIFFERENT = 1
BAD_INPUT = 2
ENGINE_FAILED = 3
INTERRUPTED = 130
PIPE_CLOSED = 141
type Result = Mapping[str, Any]


def _train(**options: Any) -> Result:
    try:
        return kgc.train(**options).summary
    except kgc.TrainingInterrupted:
        saved = options["output"]
        _fail(f"the best model so far is in {saved}; go on with --resume {saved}.", INTERRUPTED)
        raise


def _tune(force: bool = False, **options: Any) -> Result:
    if "output" not in options:
        check_unnamed([Path(CONFIG)], options["graph"], options.get("config"), force=force)
        options["output"] = CONFIG
    return kgc.tune(**options)


def _attributes(action: str, **options: Any) -> Result:
    result = getattr(kgc.attributes, action)(**options)
    return result.summary if action == "train" else result


# Commands that are not simply the function of the same name.
CALLS: dict[str, Callable[..., Result]] = {
    "train": _train,
    "tune": _tune,
    "import": lambda **options: kgc.import_embeddings(**options).summary,
    "compile": lambda **options: kgc.compile_model(**options).summary,
    "run": lambda **options: kgc.run(**options).summary,
    "update": lambda **options: kgc.update(**options)[1],
    "attributes": _attributes,
}


def _as_text(command: str, result: Result, by: str | None = None) -> str:
    from kgc.cli import display

    if command == "demo":
        steps = (f"== kgc {step}\n{_as_text(step, part)}" for step, part in result.items())
        return "\n\n".join(steps)
    if command == "report":
        from kgc.cli.report import show_report

        return show_report(result, by)
    if "labels" in result:
        from kgc.runtime.labels import as_labelled

        result = as_labelled(result, result["labels"])
    if command == "evaluate" and not by:
        result = display.without(result, "by_relation")
    if command == "export":
        result = display.without(result, "files")
    special = {
        "compile": display.show_compiled,
        "sweep": display.show_sweep,
        "query": display.show_answers,
        "score": display.show_claims,
        "explain": display.show_explanation,
        "schema": display.show_schema,
        "update": display.show_changes,
    }
    return special.get(command, display.show)(result)


class _Messages(io.FileIO):
    """Standard error. Work goes on when nobody reads its progress any more."""

    def write(self, content: Any, /) -> int:
        try:
            return super().write(content)
        except BrokenPipeError:
            return len(content)


def command_line() -> int:
    """Run `main` as a process of its own, which may set signals, streams and the collector."""
    if sys.stderr:
        raw = _Messages(sys.stderr.fileno(), "w", closefd=False)
        sys.stderr = io.TextIOWrapper(
            raw, sys.stderr.encoding, "backslashreplace", write_through=True
        )
    # SIGTERM unwinds as an exception does, so that temporary files and Lava's processes go.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    # Collecting garbage among the libraries' many objects would take a tenth of a short command.
    gc.set_threshold(100_000)
    try:
        return main()
    finally:
        gc.freeze()


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    parser = build_parser()
    options = vars(parser.parse_args(arguments))
    if options.pop("version"):
        from importlib.metadata import version

        print("kgc", version("kgc-toolchain"))
        return 0
    command = options.pop("command")
    by = options.pop("by", None)
    as_json = options.pop("json", False)
    if command is None:
        parser.error("choose a command; `kgc demo` is a good start")
    try:
        with naming_lack_of_memory():
            if command == "score" and options.get("triples") == "-":
                from kgc.cli.streaming import score_stream

                del options["triples"], options["progress"]
                score_stream(as_json=as_json, **options)
                return 0
            result = (CALLS.get(command) or getattr(kgc, command))(**options)
        # An output that is standard output gets nothing after it.
        taken = "output" in options and open_descriptor(options["output"]) == 1
        _print_result(json.dumps(result) if as_json else _as_text(command, result, by), taken)
    except BrokenPipeError:
        _drop_output()
        return PIPE_CLOSED
    except (InputError, ChipError) as error:
        return _fail(str(error), BAD_INPUT)
    except OSError as error:
        located = f"{error.filename}: {error.strerror}. Check the path."
        return _fail(located if error.filename else str(error), BAD_INPUT)
    except EngineError as error:
        return _fail(str(error), ENGINE_FAILED)
    except KeyboardInterrupt:
        return _fail("interrupted.", INTERRUPTED)
    return DIFFERENT if command == "verify" and result["differing"] else 0


def _print_result(text: str, to_messages: bool) -> None:
    """Print the result. The work is done, so a reader who has closed the pipe changes nothing."""
    try:
        print(text, file=sys.stderr if to_messages else sys.stdout, flush=True)
    except BrokenPipeError:
        _drop_output()


def _drop_output() -> None:
    """Keep Python from complaining of a closed pipe as it exits."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _fail(message: str, code: int) -> int:
    print(f"kgc: {message}", file=sys.stderr)
    return code
