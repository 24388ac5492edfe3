"""The user's query, run through SQLAlchemy. No error that leaves here holds a secret of the URL."""

import re
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import cache
from typing import Any
from urllib.parse import quote, quote_plus

import sqlalchemy as sql
from sqlalchemy.exc import ArgumentError, NoSuchModuleError

from aucwatch.config.model import SqlSource
from aucwatch.errors import ConfigError, Failure
from aucwatch.sources.sql.positions import Cursor

PAGE_ROWS = 5_000

Page = Sequence[Sequence[Any]]

_TOKEN = re.compile(r"""--[^\n]*|/\*.*?\*/|'[^']*'|"[^"]*"|\[[^]]*]|[()]|\w+""", re.DOTALL)
_MYSQL_TIMESTAMP = 7
_NO_NESTED_WITH = ("mssql",)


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
        if self._engine.dialect.name in _NO_NESTED_WITH:
            query = self._hoist_with(query)
        self._rows = sql.text(query).columns(sql.column(source.cursor)).subquery("events")
        self._cursor = self._rows.c[0]
        self.is_mysql = self._engine.dialect.name in ("mysql", "mariadb")
        self.in_utc: set[str] = set()
        """The columns of the last pages whose times are in UTC, though they name no zone."""
        self._held: sql.Connection | None = None
        self._busy: Any = None
        """The driver's connection, while it is in use."""

    def count(self, low: Cursor | None, high: Cursor) -> int:
        """The rows from one cursor to another, with both."""
        statement = sql.select(sql.func.count()).where(self._from(low), self._cursor <= _parameter(high))
        with self._connected() as connection:
            return connection.execute(statement).scalar_one()

    def nth_highest(self, n: int) -> Any:
        statement = (
            sql.select(self._cursor).where(self._from(None)).order_by(self._cursor.desc()).offset(n - 1).limit(1)
        )
        with self._connected() as connection:
            return connection.execute(statement).scalar()

    def pages(self, low: Cursor | None, inclusive: bool) -> Generator[tuple[list[str], Page], None, None]:
        """Column names and rows, by ascending cursor. It is one statement, so no row comes twice."""
        start = self._from(low) if inclusive else self._cursor > _parameter(low)
        statement: Any = sql.select(sql.text("*")).select_from(self._rows).where(start).order_by(self._cursor)
        streamed = statement.execution_options(yield_per=PAGE_ROWS)
        with self._connected() as connection, connection.execute(streamed) as result:
            if self.is_mysql and not self._held:
                self.in_utc = {name for name, kind, *_ in result.cursor.description if kind == _MYSQL_TIMESTAMP}
            for page in result.partitions(PAGE_ROWS):
                yield list(result.keys()), page

    @contextmanager
    def in_server_zone(self) -> Iterator[Callable[[], object]]:
        """For MySQL: all statements see one snapshot, in the server's zone until what this gives is called."""
        with self._explained(), self._engine.connect() as connection:
            self._held = connection.execution_options(isolation_level="REPEATABLE READ")
            try:
                yield lambda: _use_utc(connection)
            finally:
                self._held = None

    def cancel(self) -> None:
        """From another thread. A server goes on with a statement even after its client has gone."""
        if (busy := self._busy) is not None:
            with suppress(Exception):
                if self.is_mysql:
                    with self._engine.connect() as other:
                        other.exec_driver_sql(f"KILL QUERY {busy.thread_id():d}")
                else:
                    (getattr(busy, "cancel_safe", None) or getattr(busy, "cancel", None) or busy.interrupt)()

    def _hoist_with(self, query: str) -> str:
        """Put a leading WITH before each of our statements, and give the rest of the query."""
        depth, tokens = 0, [token for token in _TOKEN.finditer(query) if not token[0].startswith(("--", "/*"))]
        for token in tokens if tokens and tokens[0][0].lower() == "with" else ():
            depth += (token[0] == "(") - (token[0] == ")")
            if not depth and token[0].lower() == "select":
                break
        else:
            return query
        lead = str(sql.text(query[tokens[0].start() : token.start()]).compile(self._engine))

        @sql.event.listens_for(self._engine, "before_cursor_execute", retval=True)
        def prefixed(_: Any, __: Any, statement: str, parameters: Any, *___: Any) -> tuple[str, Any]:
            return lead + statement, parameters

        return query[token.start() :]

    def _from(self, low: Cursor | None) -> sql.ColumnElement[bool]:
        return self._cursor.is_not(None) if low is None else self._cursor >= _parameter(low)

    @contextmanager
    def _connected(self) -> Iterator[sql.Connection]:
        """Nothing is ever committed."""
        with self._explained(), nullcontext(self._held) if self._held else self._engine.connect() as connection:
            self._busy = connection.connection.driver_connection
            if self.is_mysql and not self._held:
                _use_utc(connection)
            if self._engine.dialect.driver == "psycopg":
                _keep_odd_times_as_text(self._busy.adapters)
            try:
                yield connection
            finally:
                self._busy = None

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """Drivers raise all kinds of exception."""
        try:
            yield
        except Failure:
            raise
        except Exception as error:
            raise Failure(self._explain(error)) from None

    def _explain(self, error: Exception) -> str:
        text = str(getattr(error, "orig", None) or error)
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return " ".join(text.split())[:500] or type(error).__name__


def _use_utc(connection: sql.Connection) -> None:
    """MySQL gives a TIMESTAMP in the session's zone, and does not say which that is."""
    connection.exec_driver_sql("SET time_zone = '+00:00'")


def _keep_odd_times_as_text(adapters: Any) -> None:
    """Python has no time for `infinity` or `24:00`. As text, one rejects its own row at most."""
    for kind in "date", "time", "timetz", "timestamp", "timestamptz", "interval":
        adapters.register_loader(kind, _lenient(adapters.get_loader(adapters.types[kind].oid, 0)))


@cache
def _lenient(strict: Any) -> type:
    from psycopg import DataError
    from psycopg.adapt import Loader

    class Lenient(Loader):
        def __init__(self, oid: int, context: Any = None) -> None:
            self._load = strict(oid, context).load

        def load(self, data: Any) -> Any:
            try:
                return self._load(data)
            except DataError:
                return bytes(data).decode()

    return Lenient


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
