"""The subcommands that ask the history: a daemon's, or that of some files."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from aucwatch.commands import options
from aucwatch.commands.credentials import credential_options, credentials_of
from aucwatch.commands.replay import job_of, replay
from aucwatch.errors import ConfigError, Failure
from aucwatch.query.parameters import PARAMETERS, Given, Kind

if TYPE_CHECKING:
    from aucwatch.commands.download import Download
    from aucwatch.monitor.engine import Engine

EXITS = {"pass": 0, "fail": 3, "wait": 4}
_SHOWN = 20
"""The rows of an export that a terminal gets, unless a limit is given."""
_OF_REPORTS = ("files", "by", "horizon", "full", "json", "csv", "html", "openmetrics", "step", "metric_label")
_OF_FILES = [each for each in replay.params if each.name not in _OF_REPORTS]
_SECRETS = ("token_file", "ca_file", "cert_file", "key_file")
_KEYS = {"query": "rows", "slices": "slices", "gate": "verdict"}
_FORMATS = {".csv": "csv", ".parquet": "parquet"}


class Asker:
    """One call's question, and whom it is put to."""

    def __init__(self, kind: Kind, files: tuple[str, ...], url: str | None, **values: Any) -> None:
        self._kind, self._files, self._url = kind, files, url
        self._secrets = {name: values.pop(name) for name in _SECRETS}
        self.given: Given = []
        for each in PARAMETERS[kind]:
            texts = values.pop(each.name) if each.repeatable else [values.pop(each.name)]
            self.given += [(each.name, text) for text in texts if text is not None]
        self._flags = values
        if files and url:
            raise ConfigError("give --url or files, not both")
        if not files and (used := [each.opts[0] for each in _OF_FILES if values[str(each.name)]]):
            raise ConfigError(f"{used[0]} is for files, and none is named; a daemon goes by its own config")

    def check_output(self, path: Path) -> None:
        read = [*map(Path, self._files), *self._secrets.values(), self._flags["config"], self._flags["reference"]]
        if any(each and path.resolve().is_relative_to(each.resolve()) for each in read):
            raise ConfigError(f"{path} is an input, or lies among them; name another output")

    def answer(self) -> dict[str, Any]:
        from msgspec import DecodeError, json

        if self._files:
            from aucwatch.query.answers import answer

            return answer(self._replayed(), (), self._kind, self.given)
        download = self._download()
        with suppress(DecodeError):
            found = json.decode(download.whole("application/json"), type=dict[str, Any])
            if _KEYS[self._kind] in found:
                return found
        raise download.not_ours()

    def text(self) -> Iterator[bytes]:
        if self._files:
            from aucwatch.query.answers import pair_text

            return pair_text(self._replayed(), (), self.given)
        return self._download().pieces("text/csv" if ("format", "csv") in self.given else "application/x-ndjson")

    def _download(self) -> "Download":
        from aucwatch.commands.download import Download

        url = self._url or options.LOCAL_URL
        return Download(url, credentials_of(**self._secrets), f"/v1/{self._kind}", self.given)

    def _replayed(self) -> "Engine":
        from aucwatch.query.question import read_question
        from aucwatch.replay.job import run

        question, flags = read_question(self._kind, self.given, "UTC"), self._flags
        if flags["config"] is None:  # To ask about a column is to tag it.
            named = ",".join(
                ["version", "class", flags["group"] or "", *flags["segment"], *flags["feature"], *flags["tag"]]
            )
            asked = dict.fromkeys([*question.where, *question.by_field]).keys() - set(map(str.strip, named.split(",")))
            flags = flags | {"tag": (*flags["tag"], *sorted(asked))}
        job = job_of(self._files, **flags)
        job.required = [*question.where, *question.by_field]
        return run(job).view.engine


def _asks(kind: Kind, name: str) -> Callable[[Callable[..., None]], click.Command]:
    def command(function: Callable[..., None]) -> click.Command:
        made = click.command(name, epilog=options.FILES_HELP)(credential_options(function))
        own = [
            click.Option(
                [f"--{each.name.replace('_', '-')}"],
                metavar=each.metavar,
                help=each.help + " Repeatable." * each.repeatable,
                multiple=each.repeatable,
                required=each.required,
            )
            for each in PARAMETERS[kind]
        ]
        made.params = [
            click.Argument(["files"], nargs=-1, metavar="[FILE]..."),
            *own,
            click.Option(["--json"], is_flag=True, help="Print the route's answer."),
            click.Option(
                ["--url"], metavar="URL", help=f"The daemon, if no file is named. Default: {options.LOCAL_URL}."
            ),
            *made.params,
            *_OF_FILES,
        ]
        return made

    return command


def _show(kind: Kind, as_json: bool, values: dict[str, Any]) -> dict[str, Any]:
    from msgspec import json

    from aucwatch.commands.tables import TABLES
    from aucwatch.replay.terminal import show

    found = Asker(kind, **values).answer()
    show(json.format(json.encode(found)).decode() + "\n" if as_json else TABLES[kind](found))
    return found


@_asks("query", "query")
def query(json: bool, **values: Any) -> None:
    """The figures of any span, version or slice."""
    _show("query", json, values)


@_asks("slices", "slices")
def slices(json: bool, **values: Any) -> None:
    """Find where the AUC fell: in which value of one field, or of two."""
    _show("slices", json, values)


@_asks("gate", "gate")
def gate(json: bool, **values: Any) -> None:
    """May a version be promoted? Exits 0 for pass, 3 for fail and 4 for wait."""
    sys.exit(EXITS[_show("gate", json, values)["verdict"]])


@_asks("pairs", "export")
@click.option("--out", "-o", type=Path, metavar="FILE", help="Write here, in the format that its name ends with.")
def export(json: bool, out: Path | None, **values: Any) -> None:
    """Write the joined rows, or list the worst-ranked."""
    from aucwatch.commands.tables import as_parquet, pairs_table
    from aucwatch.replay.terminal import say, show

    format = values["format"] or ("jsonl" if json else out and _FORMATS.get(out.suffix.lower()))
    if json and format != "jsonl":
        raise ConfigError(f"--json is --format jsonl, not {format}")
    for_a_person = not format and not out and sys.stdout.isatty()
    if for_a_person and values["limit"] is None:
        values["limit"] = str(_SHOWN)
        say(f"At most {_SHOWN} rows are shown. --out writes them all.")
    values["format"] = "jsonl" if format == "parquet" else format
    asker = Asker("pairs", **values)
    if for_a_person:
        show(pairs_table(b"".join(asker.text())))
        return
    if out:
        asker.check_output(out)
    _write(out, as_parquet(asker.text) if format == "parquet" else asker.text())


def _write(path: Path | None, pieces: Iterable[bytes]) -> None:
    """A file gets its name only once it is whole, so that a broken export is never taken for a short one."""
    from tempfile import TemporaryDirectory

    try:
        if path is None or (path.exists() and not path.is_file()):
            with open(path or 1, "wb", closefd=bool(path)) as stream:
                return stream.writelines(pieces)
        with TemporaryDirectory(prefix=".", dir=(path := path.resolve()).parent) as folder:
            with (draft := Path(folder, "rows")).open("wb") as file:
                file.writelines(pieces)
            draft.replace(path)
    except BrokenPipeError:
        sys.exit(1)
    except OSError as error:
        raise Failure(f"cannot write {path or 'to standard output'}: {error.strerror}") from None
