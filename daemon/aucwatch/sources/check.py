"""Refuse sources that could not run. No server is asked."""

from collections.abc import Sequence
from importlib.util import find_spec

from aucwatch.config.model import FileSource, ObjectSource, Source, SqlSource
from aucwatch.errors import ConfigError
from aucwatch.sources.kafka.check import check_kafka


def check_sources(sources: Sequence[Source]) -> None:
    """Raises `ConfigError`."""
    check_kafka(sources)
    for source in sources:
        if isinstance(source, SqlSource):
            require_extra(f"the source {source.name}", "sqlalchemy", "sql")
            from aucwatch.sources.sql.database import Database

            Database(source)
        if isinstance(source, ObjectSource):
            require_extra(f"the source {source.name}", "obstore", "cloud")
        if isinstance(source, FileSource | ObjectSource) and source.path.lower().rstrip("*").endswith(".parquet"):
            require_extra(f"the source {source.name}", "pyarrow", "parquet")


def require_extra(user: str, module: str, extra: str) -> None:
    if find_spec(module) is None:
        raise ConfigError(f"{user} needs {module}; install it with: pip install 'aucwatch[{extra}]'")
