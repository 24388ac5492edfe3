"""One row of the benchmark table, and the timing that most rows rest on."""

import time
from dataclasses import dataclass


@dataclass
class Result:
    work: str
    value: float
    unit: str
    detail: str = ""
    at_least: float | None = None
    at_most: float | None = None

    def row(self):
        target = met = ""
        if self.at_least is not None:
            target, met = f"at least {self.at_least:,g}", "yes" if self.value >= self.at_least else "NO"
        if self.at_most is not None:
            target, met = f"at most {self.at_most:,g}", "yes" if self.value <= self.at_most else "NO"
        value = f"{self.value:,.0f}" if self.value >= 100 else f"{self.value:.3g}"
        return f"| {self.work} | {value}{self.unit} | {self.detail} | {target} | {met} |"


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start
