"""Write the made-up files that the manual's guides use, into the current folder.

python examples/sample_data.py [payments] [loans] [canary] [scorecard]
"""

import csv
import math
import sys
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from random import Random


def write(name: str, header: str, rows: Iterable[Sequence[object]]) -> None:
    with Path(name).open("w", newline="") as file:
        csv.writer(file).writerows([header.split(), *rows])


def payments(random: Random) -> None:
    """Six months up to today, with a release every 30 days. The last, r6, is bad. Only frauds are reported."""
    start = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0) - timedelta(180)
    scored, charged_back = [], []
    for number in range(180_000):
        day, fraud = number / 1000, random.random() < 0.03
        skill = 1.8 if day < 150 else 1.1
        score = 1 / (1 + math.exp(5 - 1.8 * random.gauss(skill * fraud, 1)))
        scored.append([f"T{number}", start + timedelta(day), f"r{day // 30 + 1:.0f}", f"{score:.5f}"])
        if fraud and (known := day + random.lognormvariate(math.log(20), 0.7)) < 180:
            charged_back.append([f"T{number}", start + timedelta(known)])
    write("payments.csv", "txn scored_at release p_fraud", scored)
    write("chargebacks.csv", "txn charged_back_at", charged_back)


def loans(random: Random) -> None:
    """From 20 February, the app stops passing on the income of German applicants, and the model fills in the mean."""

    def risk(income: float, age: float) -> float:
        return 1 / (1 + math.exp(1 + (income - 50) / 5 + (age - 40) / 20))

    rows = []
    for number in range(90_000):
        booked = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(minutes=number)
        country, channel = random.choice(["DE", "FR", "GB"]), random.choice(["app", "web"])
        income, age = round(random.gauss(50, 10), 1), round(random.gauss(40, 10))
        lost = booked.date() >= date(2026, 2, 20) and (country, channel) == ("DE", "app")
        score, bad = risk(50 if lost else income, age), random.random() < risk(income, age)
        rows.append([f"L{number}", booked, country, channel, "" if lost else income, age, f"{score:.4f}", int(bad)])
    write("loans.csv", "id booked country channel income age p_default defaulted", rows)


def canary(random: Random) -> None:
    """A worse version gets a fifth of the traffic."""
    rows = []
    for number in range(20_000):
        version, skill = ("v2", 1.1) if random.random() < 0.2 else ("v1", 1.5)
        positive = random.random() < 0.1
        time = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(seconds=number)
        rows.append([time, version, f"{random.gauss(skill * positive, 1):.3f}", int(positive)])
    write("canary.csv", "time version score label", rows)


def scorecard(random: Random) -> None:
    """The points of two scorecards, and the date of any default. The older gets worse from July 2023."""

    def loan(number: int, booked: date) -> Iterator[list[object]]:
        worn = booked >= date(2023, 7, 1)
        true_points = random.gauss(570, 32)
        bad = random.random() < 1 / (1 + 50 * 2 ** ((true_points - 600) / 20))
        points = 570 + 0.6 * (true_points - 570) + random.gauss(0, 25) if worn else true_points
        defaulted = booked + timedelta(random.randint(30, 365))
        outcome = ["bad", defaulted] if bad and defaulted <= date(2024, 12, 31) else ["", ""]
        income = round(math.exp(random.gauss(10.9 if worn else 10.6, 0.4)))
        for version, score in ("current", points), ("rebuilt", true_points + random.gauss(0, 8)):
            yield [number, version, booked, round(score), income, *outcome]

    book = [row for n in range(30_000) for row in loan(n, date(2022, 1, 1) + timedelta(n * 1095 // 30_000))]
    write("book.csv", "loan version booked points income outcome defaulted", book)
    sample = [next(loan(n, date(2020, 1, 1))) for n in range(10_000)]
    write("development.csv", "points income outcome", ([row[3], row[4], row[5] or "good"] for row in sample))


if __name__ == "__main__":
    makers = {maker.__name__: maker for maker in (payments, loans, canary, scorecard)}
    for name in sys.argv[1:] or makers:
        makers[name](Random(1))
