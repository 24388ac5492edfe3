"""From a question's texts to its answer. The routes, the commands and `ReplayResult` all come through here."""

from collections.abc import Callable, Collection, Iterator
from typing import Any

from msgspec import to_builtins

from aucwatch.monitor.engine import Engine
from aucwatch.query.figures import query
from aucwatch.query.gate import gate
from aucwatch.query.pairs import Table, as_text, pairs
from aucwatch.query.parameters import Given, Kind
from aucwatch.query.question import Question, read_question
from aucwatch.query.records import Records
from aucwatch.query.slices import slices

_ANSWERS: dict[Kind, Callable[[Records, Question], dict[str, Any]]] = {"query": query, "slices": slices, "gate": gate}


def answer(engine: Engine, hidden: Collection[str], kind: Kind, given: Given) -> dict[str, Any]:
    question = read_question(kind, given, engine.settings.timezone)
    found: dict[str, Any] = to_builtins(_ANSWERS[kind](Records.of(engine, question.model, hidden), question))
    return found


def pair_tables(engine: Engine, hidden: Collection[str], given: Given) -> Iterator[Table]:
    question = read_question("pairs", given, engine.settings.timezone)
    return pairs(Records.of(engine, question.model, hidden), question)


def pair_text(engine: Engine, hidden: Collection[str], given: Given) -> Iterator[bytes]:
    return as_text(pair_tables(engine, hidden, given), dict(given).get("format", "jsonl"))
