"""The user's query, run through SQLAlchemy. No error that leaves here holds a secret of the URL."""

import re
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote, quote_plus

import sqlalchemy as sql
from sqlalchemy.exc import ArgumentError, NoSuchModuleError

from aucwatch.config.model import SqlSource
from aucwatch.errors import ConfigError, Failure
from aucwatch.sources.sql.positions import Cursor

PAGE_ROWS = 5_000

Page = Sequence[Sequence[Any]]


class Database:
    def __init__(self, source: SqlSource) -> None:
        """Connects to nothing yet. Raises `ConfigError` for a URL that could never work."""
        url = _parsed(source)
        self._secrets = _secrets(url)
        try:
            self._engine = sql.create_engine(url, poolclass=sql.NullPool)
        except NoSuchModuleError:
            raise ConfigError(f"{source.name}: no SQLAlchemy dialect for {url.drivername} is installed") from None
        except ImportError as error:
            raise ConfigError(f"{source.name}: the database's driver is not installed: {error}") from None
        except Exception as error:
            raise ConfigError(f"{source.name}: its url cannot be used: {self._explain(error)}") from None
        if self._engine.dialect.is_async:
            raise ConfigError(f"{source.name}: {url.drivername} is an asyncio driver; name an ordinary one in the url")
        # A colon would start a parameter, and the newline ends a comment on the last line.
        query = source.query.strip().removesuffix(";").replace(":", r"\:") + "\n"
        self._rows = sql.text(query).columns(sql.column(source.cursor)).subquery("events")
        self._cursor = self._rows.c[0]

    def count(self, low: Cursor | None, high: Cursor) -> int:
        """The rows from one cursor to another, with both."""
        statement = sql.select(sql.func.count()).where(self._from(low), self._cursor <= _parameter(high))
        with self._connected() as connection:
            return connection.execute(statement).scalar_one()

    def highest(self) -> Any:
        with self._connected() as connection:
            return connection.execute(sql.select(sql.func.max(self._cursor))).scalar()

    def pages(self, low: Cursor | None, inclusive: bool) -> Generator[tuple[list[str], Page], None, None]:
        """Column names and rows, by ascending cursor. It is one statement, so no row comes twice."""
        start = self._from(low) if inclusive else self._cursor > _parameter(low)
        statement: Any = sql.select(sql.text("*")).select_from(self._rows).where(start).order_by(self._cursor)
        streamed = statement.execution_options(yield_per=PAGE_ROWS)
        with self._connected() as connection, connection.execute(streamed) as result:
            for page in result.partitions(PAGE_ROWS):
                yield list(result.keys()), page

    def _from(self, low: Cursor | None) -> sql.ColumnElement[bool]:
        return self._cursor.is_not(None) if low is None else self._cursor >= _parameter(low)

    @contextmanager
    def _connected(self) -> Iterator[sql.Connection]:
        """Nothing is ever committed. Drivers raise all kinds of exception."""
        try:
            with self._engine.connect() as connection:
                yield connection
        except Exception as error:
            raise Failure(self._explain(error)) from None

    def _explain(self, error: Exception) -> str:
        text = str(getattr(error, "orig", None) or error)
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return " ".join(text.split())[:500] or type(error).__name__


def _parameter(value: Cursor | None) -> sql.BindParameter[Any]:
    """Untyped, so that the driver gets back just what it gave."""
    return sql.bindparam(None, value, type_=sql.types.NullType())


def _parsed(source: SqlSource) -> sql.URL:
    text = re.sub("^postgres://", "postgresql://", source.url.strip())
    # After an @ in a password, the rest of it would be taken for the host, and shown in errors.
    if text.partition("://")[2].partition(":")[2].count("@") > 1:
        raise ConfigError(f"{source.name}: its url has a second @; write an @ in a password as %40")
    try:
        return sql.make_url(text)
    except (ArgumentError, ValueError):
        raise ConfigError(f"{source.name}: write its url like postgresql://user:password@host:5432/database") from None


def _secrets(url: sql.URL) -> list[str]:
    """The longest first. Any option may be one, and an ODBC string holds several."""
    options = [value for values in url.normalized_query.values() for value in values]
    parts = [part.partition("=")[2].strip("{}") for value in options for part in value.split(";")]
    plain = [url.password or "", *(value for value in [*options, *parts] if len(value) > 3)]
    spellings = {spell(secret) for secret in plain if secret for spell in (str, quote_plus, _quoted, _escaped)}
    return sorted(spellings, key=len, reverse=True)


def _quoted(secret: str) -> str:
    return quote(secret, safe="")


def _escaped(secret: str) -> str:
    return repr(secret)[1:-1]
