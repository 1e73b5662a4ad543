"""The flags that several commands share, and the settings that they make."""

import argparse
from dataclasses import replace
from pathlib import Path

from graphsafe.engine.workspace import SettingsFor
from graphsafe.inputs.config import Settings, load_settings

_TRACED_ENTRY = "a function that is traced out of sight"


def _words(value: str) -> list[str]:
    return [word.strip() for word in value.split(",") if word.strip()]


def _per_file(value: str) -> tuple[str, tuple[str, ...]]:
    pattern, _, names = value.rpartition(":")
    if not pattern or not names:
        raise argparse.ArgumentTypeError("write it as PATTERN:RULE[,RULE...]")
    return pattern, tuple(_words(names))


def _line_length(value: str) -> int:
    if not value.isdigit() or int(value) < 20:
        raise argparse.ArgumentTypeError("must be a whole number, 20 or more")
    return int(value)


def _add_list(parser: argparse.ArgumentParser, flag: str, metavar: str, about: str) -> None:
    """It may be repeated, and takes several words with commas between them."""
    parser.add_argument(flag, action="extend", type=_words, default=[], metavar=metavar, help=about)


def add_analysis_options(parser: argparse.ArgumentParser, entry: str = _TRACED_ENTRY) -> None:
    add = parser.add_argument
    add("--entry", action="append", default=[], metavar="MODULE:FUNCTION", help=entry)
    add(
        "--keras",
        type=int,
        choices=(2, 3),
        help="the Keras version (default: from the project's pins)",
    )
    add("--gpu", action="store_true", help="the code runs on a GPU, where Keras 3 turns XLA on")
    _add_list(parser, "--exclude", "PATTERN", "files to leave out, in gitignore syntax")


def add_rewrite_options(parser: argparse.ArgumentParser, entry: str = _TRACED_ENTRY) -> None:
    add = parser.add_argument
    add("paths", nargs="*", metavar="PATH", help="files and folders (default: the current folder)")
    add_analysis_options(parser, entry)
    _add_list(parser, "--select", "RULES", "run only these rules")
    _add_list(parser, "--ignore", "RULES", "leave these rules out")
    add(
        "--per-file-ignores",
        action="append",
        type=_per_file,
        default=[],
        metavar="PATTERN:RULES",
        help="leave rules out in some files",
    )
    add("--line-length", type=_line_length, metavar="N", help="where to wrap generated lines")


def add_local_options(parser: argparse.ArgumentParser) -> None:
    """Those of `check`, `fix` and `migrate` alone."""
    add = parser.add_argument
    add("--exit-zero", action="store_true", help="exit with 0 where findings would make it 1")


def add_cache_option(parser: argparse.ArgumentParser) -> None:
    about = "analyse the whole project, and neither read nor write the cache"
    parser.add_argument("--no-cache", dest="cache", action="store_false", help=about)


def add_run_options(parser: argparse.ArgumentParser) -> None:
    add_rewrite_options(parser)
    add = parser.add_argument
    add("--baseline", type=Path, metavar="FILE", help="pass over the findings that FILE records")
    add(
        "--statistics", action="store_true", help="count the findings by rule, and do not list them"
    )


def settings_from(options: argparse.Namespace, with_entries: bool = True) -> SettingsFor:
    """To a migration, `--entry` names a function that is not traced yet."""
    given = vars(options)

    def settings_for(root: Path) -> Settings:
        settings = load_settings(root)
        selected, per_file = given.get("select", ()), dict(given.get("per_file_ignores", ()))
        still_ignored = [name for name in settings.ignore if name not in selected]
        return replace(
            settings,
            select=tuple(selected) or settings.select,
            ignore=(*still_ignored, *given.get("ignore", ())),
            exclude=(*settings.exclude, *options.exclude),
            per_file_ignores={**settings.per_file_ignores, **per_file},
            entry_points=(*settings.entry_points, *(options.entry if with_entries else ())),
            keras=options.keras or settings.keras,
            gpu=options.gpu or settings.gpu,
            line_length=given.get("line_length") or settings.line_length,
            baseline=None if given.get("write_baseline") else given.get("baseline"),
        )

    return settings_for


def repeated_arguments(options: argparse.Namespace) -> list[str]:
    """What the suggested next command needs in order to see the same findings."""
    given, lists = vars(options), ("entry", "select", "ignore", "exclude")
    flags = [f"--{name}={value}" for name in lists for value in given[name]]
    flags += [f"--{name}={given[name]}" for name in ("keras", "baseline") if given.get(name)]
    per_file = given["per_file_ignores"]
    flags += [f"--per-file-ignores={pattern}:{','.join(names)}" for pattern, names in per_file]
    flags += [f"--line-length={options.line_length}"] * bool(options.line_length)
    flags += ["--gpu"] * options.gpu
    return [*flags, *(options.paths if len(options.paths) <= 4 else ["."])]
