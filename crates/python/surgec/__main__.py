"""The `surgec` command: the same command line as the binary's, with `--plugin`."""

from __future__ import annotations

import importlib.machinery
import importlib.util
import os
import signal
import sys

from . import _native

_FLAG = "--plugin"


def _take_plugins(arguments: list[str]) -> tuple[list[str], list[str]]:
    """The files that `--plugin` names, and the other arguments."""
    plugins, others = [], []
    words = iter(arguments)
    for word in words:
        if word == "--":
            others += [word, *words]
        elif word.startswith(f"{_FLAG}="):
            plugins.append(word.partition("=")[2])
        elif word == _FLAG and (file := next(words, None)) is not None:
            plugins.append(file)
        else:
            others.append(word)
    return plugins, others


def _load(plugins: list[str]) -> None:
    for number, file in enumerate(plugins):
        # As a script does, a plugin finds the modules beside it.
        sys.path.insert(0, os.path.dirname(os.path.abspath(file)))
        loader = importlib.machinery.SourceFileLoader(f"surgec_plugin_{number}", file)
        module = importlib.util.module_from_spec(importlib.machinery.ModuleSpec(loader.name, loader))
        module.__file__ = file
        sys.modules[loader.name] = module
        loader.exec_module(module)


def main() -> int:
    """Runs the command line, and gives its exit code."""
    # The command handles Ctrl-C itself.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    plugins, arguments = _take_plugins(sys.argv[1:])
    for file in plugins:
        if not os.path.isfile(file):
            print(f"error: {_FLAG}: there is no file {file}", file=sys.stderr)
            return 2
    program = ["surgec", *(f"{_FLAG}={file}" for file in plugins)]
    return _native.run_command(program, arguments, lambda: _load(plugins))


if __name__ == "__main__":
    sys.exit(main())
