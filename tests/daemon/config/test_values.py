import pytest

from aucwatch.config.model import WindowSpec
from aucwatch.config.values import parse_count, parse_duration, parse_listen, parse_size, parse_window
from aucwatch.errors import ConfigError


@pytest.mark.parametrize(
    ("parse", "text", "value"),
    [
        (parse_count, "10_000", 10_000),
        (parse_count, "1e5", 100_000),
        (parse_count, "2.5E+3", 2_500),
        (parse_count, "010", 10),
        (parse_duration, "12m", 720),
        (parse_duration, "1.5h", 5_400),
        (parse_duration, "1h30m", 5_400),
        (parse_duration, "24H", 86_400),
        (parse_duration, "2 weeks", 14 * 86_400),
        (parse_duration, "0", 0),
        (parse_size, "32MiB", 32 * 2**20),
        (parse_size, "1.5 Gi", 3 * 2**29),
        (parse_size, "2MB", 2_000_000),
        (parse_size, "256", 256),
        (parse_listen, "localhost:0", ("localhost", 0)),
        (parse_listen, "[::1]:9282", ("::1", 9282)),
        (parse_listen, ":9282", ("0.0.0.0", 9282)),
        (parse_window, "1e5", WindowSpec("1e5", pairs=100_000)),
        (parse_window, "24h", WindowSpec("24h", seconds=86_400)),
    ],
)
def test_spellings(parse, text, value):
    assert parse(text) == value


@pytest.mark.parametrize(
    ("parse", "texts"),
    [
        (parse_count, ["10.000", "10,000", "1.5", "-1", "1e-1", "1e999", "nan", "inf", "0x10", "", "9" * 5000]),
        (parse_duration, ["", "7", "12M", "3mo", "1y", "-1h", "h", "1,5h", "1h30", "5ms", "9" * 400 + "d"]),
        (parse_size, ["32M", "MiB", "-1", "1,5MB", "9" * 400 + "GB"]),
        (parse_listen, ["9282", "localhost", "::1:9282", "[nope]:1", "host:65536", "http://host:1", "host:"]),
        (parse_window, ["0", "1", "0s", "all", "10k", "1M", "1e12"]),
    ],
)
def test_what_is_wrong_or_ambiguous_is_refused(parse, texts):
    for text in texts:
        with pytest.raises(ConfigError):
            parse(text)


def test_the_window_all_on_request():
    assert parse_window("all", allow_all=True) == WindowSpec("all")
