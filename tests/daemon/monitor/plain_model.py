"""The documented rules over two plain lists. Which label stands is worked out afresh for every question."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from math import inf
from operator import attrgetter

HOUR, DAY = 3600, 86400
ARRIVAL = attrgetter("arrival")


@dataclass
class Rules:
    wait: int
    grace: int
    matures: bool
    missing_is_negative: bool


@dataclass(eq=False)
class Event:
    arrival: float
    time: float
    dated: bool
    rules: dict
    """Those in force when it came."""
    id: str | None = None
    model: str | None = None
    version: str | None = None
    score: float | None = None
    label: int | str | None = None
    country: str | None = None
    replace: bool = False
    only_for: "Event | None" = None
    """A pair's label is for one prediction."""
    was_stray: bool = False
    """It found no prediction when it came."""
    excused: dict = field(default_factory=dict)
    """By prediction, when a label that came during a grace counts as having come."""


@dataclass
class Standing:
    label: int | str | None
    known: float
    dated: bool
    corrected: bool
    named: bool
    from_pair: bool
    met: float
    """When the prediction and its first label were both there."""
    follows: float = -inf
    """When the label before it became known."""


def after(standing, new, matures):
    """The verdict on a new label, and what stands then. Under a stated `on_maturity`, one with no time is later."""
    if standing is None:
        return ("duplicate", None) if new.label is None else ("accepted", new)
    same, earlier = new.label == standing.label, new.dated and standing.dated and new.known < standing.known
    refused, new = "duplicate" if same else "conflicting", replace(new, met=standing.met, follows=standing.known)
    if new.corrected:
        if standing.corrected and earlier:
            return refused, standing
        if not new.dated:
            new = replace(new, known=standing.known, dated=standing.dated)
        return "duplicate" if same and new.known == standing.known else "corrected", None if new.label is None else new
    if standing.corrected or (earlier and new.known <= standing.follows):
        return refused, standing
    if same:
        if earlier or (new.dated and not standing.dated):
            standing = replace(standing, known=new.known, dated=True)
        return refused, replace(standing, named=standing.named or new.named)
    later = new.known >= standing.known if matures else new.dated and new.known > standing.known
    if new.named > standing.named or (new.named == standing.named and later):
        return "accepted", new
    goes_beneath = new.dated and new.known < standing.known
    return refused, replace(standing, follows=new.known) if goes_beneath else standing


class PlainModel:
    def __init__(self, rules, segmented, now):
        self.rules, self.segmented, self.started = rules, segmented, now
        self.rows, self.labels = defaultdict(list), defaultdict(list)
        """By id."""
        self.every_row, self.evicted = [], []
        """In order of arrival. An evicted row has with it the pair that it had given."""

    def send(self, events, now):
        """Returns the receipt's counts. A request's scores come before its labels."""
        events = [Event(now, dated="time" in each, rules=dict(self.rules), **{"time": now} | each) for each in events]
        verdicts = [self.take_score(event) for event in events if event.score is not None]
        for event in events:
            if event.score is None or event.only_for:
                verdicts.append(self.take_label(event))
        found = Counter(filter(None, verdicts))
        duplicates = found["duplicate"] + found["conflicting"]
        return {"accepted": found.total() - duplicates, "duplicates": duplicates}

    def take_score(self, new):
        rules, new.country = self.rules[new.model], new.country if self.segmented else None
        uses = [row for row in self.rows[new.id] if new.id and (row.model, row.version) == (new.model, new.version)]
        repeated = [row for row in uses if row.score == new.score and abs(row.time - new.time) <= rules.wait]
        if first := min(repeated, key=lambda row: abs(row.time - new.time), default=None):
            first.country = first.country or new.country
        if new.label is None:
            if first or any(abs(row.time - new.time) <= HOUR for row in uses):
                return "duplicate"
        elif first := first or self.waiting_for(new, uses):
            new.only_for, new.time = first, new.time if first.label is None else first.time
            return None
        self.rows[new.id].append(new)
        self.every_row.append(new)
        return "accepted"

    def waiting_for(self, pair, uses):
        """One that a pair has labelled still takes pairs, or a retry of that pair would count twice."""
        uses, rules = sorted(uses, key=lambda row: row.time), self.rules[pair.model]
        for row in [*uses[:1], *(row for row in uses if row.time <= pair.time)][-1:]:
            # One of the same request has no label yet, since scores come first.
            standing = row.arrival < pair.arrival and self.standing(row)
            if row.label is None and pair.time <= row.time + rules.wait:
                return row if rules.matures or not standing or standing.from_pair else None
        return None

    def take_label(self, new):
        verdicts, targets = [], self.targets(new)
        for row in targets:
            rules = self.rules[row.model]
            if not new.dated and new.arrival <= max(row.arrival, self.started) + rules.grace:
                new.excused[row] = min(new.time, row.arrival + rules.wait)
            verdict = after(standing := self.standing(row), self.read(new, row), rules.matures)[0]
            begins_to_count = new.replace and standing and standing != self.standing(row, rules.wait)
            verdicts.append("corrected" if begins_to_count else verdict)
        if not targets:
            verdicts = self.among_strays(new)
        if targets or new.label is not None or "corrected" in verdicts:
            self.labels[new.id].append(new)
        return min(verdicts, key=["accepted", "corrected", "duplicate", "conflicting"].index)

    def among_strays(self, new):
        """It meets those that name the same model and version; one that takes back meets any that it may be for."""

        def meets(label, other):
            scopes = {label.model, other.model}, {label.version, other.version}
            return all(len(each - {None} if label.label is None else each) <= 1 for each in scopes)

        matures = any(own.matures for name, own in self.rules.items() if new.model in (None, name))
        strays, verdicts = [label for label in self.labels[new.id] if label.was_stray], []
        for one in [new, *(label for label in strays if label.label is not None and meets(new, label))]:
            standing = None
            for label in strays:
                if meets(label, one) and (label.label is not None or self.covers(label, one, new)):
                    standing = after(standing, self.read(label, None), matures)[1]
            verdicts.append(after(standing, self.read(new, None), matures)[0])
        new.was_stray = True
        return verdicts

    @staticmethod
    def covers(wide, *both):
        """Whether it is for all that both are for."""
        return all(getattr(wide, key) in (None, *(getattr(each, key) for each in both)) for key in ("model", "version"))

    def targets(self, label):
        """In each version that it may be for, the latest prediction at or before its time, or else the first."""
        if label.only_for:
            return [label.only_for]
        versions = defaultdict(list)
        for row in sorted(self.rows[label.id], key=lambda row: row.time):
            if label.model in (None, row.model) and label.version in (None, row.version):
                versions[row.model, row.version].append(row)
        if not label.dated:  # It is for what had come before it, or else for what came next.
            for name, rows in versions.items():
                by = max(label.arrival, min(map(ARRIVAL, rows)))
                versions[name] = [row for row in rows if row.arrival <= by]
        found = [[rows[0], *(row for row in rows if row.time <= label.time)][-1] for rows in versions.values()]
        # A label that comes first waits for its prediction as long as that would for it.
        return [row for row in found if row.time <= label.time + max(row, label, key=ARRIVAL).rules[row.model].wait]

    @staticmethod
    def read(label, row):
        known = label.excused.get(row, label.time)
        met = max(known, row.time) if row else known
        dated = label.dated or label is row
        return Standing(label.label, known, dated, label.replace, bool(label.model), label.score is not None, met)

    def standing(self, row, wait=inf):
        """The label that stands; or if that came past the wait, the one that would stand without such labels."""

        def is_late(each):
            return not each.corrected and each.known - (row.time if each.dated else row.arrival) > wait

        labels = [label for label in self.labels[row.id] if row in self.targets(label)]
        for _ in range(2):
            standing, in_time = None if row.label is None else replace(self.read(row, row), follows=inf), []
            last = None
            for label in labels:
                rules, new = max(row, label, key=ARRIVAL).rules[row.model], self.read(label, row)
                verdict, standing = after(standing, new, rules.matures)
                in_time += [label] * (not is_late(new) and (new.dated or verdict in ("accepted", "corrected")))
                last = label if verdict in ("accepted", "corrected") else last
                if standing and is_late(standing):  # It may have seemed in time, until it came again with its time.
                    in_time = [each for each in in_time if each is not last]
            if not (standing and is_late(standing)):
                break
            labels = in_time
        return standing

    def pair(self, row, now):
        """When it is released, its time, its score and its label; or "waits"; or None, if it gives no pair."""
        rules = self.rules[row.model]
        standing, ends = self.standing(row, rules.wait), row.time + rules.wait
        at_once = row.label is not None or not rules.matures
        if ends > now and not (standing and at_once):
            return "waits"
        label = standing.label if standing else 0 if rules.missing_is_negative else None
        if label not in (0, 1):
            return None
        if row.label is not None:
            return row.time if standing else ends, row.time, row.score, label
        time = min(standing.met, standing.known) if at_once else ends
        return max(time, row.time), time, row.score, label

    def streams_of(self, row):
        segments = ["", f"country={row.country}"] if self.segmented and row.country else [""]
        return [(row.model, row.version, segment) for segment in segments]

    def released(self, now):
        """By stream, the pairs in order; and how many predictions wait."""
        found, pairs = defaultdict(list), [*self.evicted, *((row, self.pair(row, now)) for row in self.every_row)]
        for row, pair in pairs:
            for stream in self.streams_of(row) if isinstance(pair, tuple) else ():
                found[stream].append(pair)
        return {stream: sorted(own) for stream, own in found.items()}, sum(pair == "waits" for _, pair in pairs)

    def cohorts(self):
        """By stream and day, the scores and labels at the age of the wait."""
        found = defaultdict(list)
        for row in self.every_row:
            rules = self.rules[row.model]
            label = (standing := self.standing(row, rules.wait)) and standing.label
            for stream in self.streams_of(row) if label in (0, 1) or (label is None and rules.matures) else ():
                found[*stream, row.time // DAY * DAY].append((row.score, label or 0))
        return found

    def evict(self, rows, now):
        self.evicted += [(row, self.pair(row, now)) for row in rows]
        for row in rows:
            self.rows[row.id].remove(row)
            self.every_row.remove(row)

    def forget(self, model, version):
        def stays(event):
            return event.model != model or version not in (None, event.version)

        self.evicted = [(row, pair) for row, pair in self.evicted if stays(row)]
        self.every_row = list(filter(stays, self.every_row))
        for id in {*self.rows, *self.labels}:
            uses = [(label, self.targets(label)) for label in self.labels[id]]
            self.labels[id] = [label for label, rows in uses if stays(label) and (not rows or any(map(stays, rows)))]
            self.rows[id] = list(filter(stays, self.rows[id]))


def figures(pairs):
    positives, negatives = ([score for *_, score, label in pairs if label == wanted] for wanted in (1, 0))
    twice_won = sum((p > n) + (p >= n) for p in positives for n in negatives)
    auc = twice_won / (2 * len(positives) * len(negatives)) if positives and negatives else None
    return len(positives), len(negatives), auc
