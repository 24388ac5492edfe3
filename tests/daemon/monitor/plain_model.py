"""The daemon's rules over plain lists: slow, with nothing indexed, stored, batched or forgotten."""

from collections import Counter, defaultdict
from types import SimpleNamespace

OUTCOMES = {1: 1, 0: 0, "void": None}


class PlainModel:
    def __init__(self, rules, windows, now):
        self.rules, self.windows, self.started = rules, windows, now
        self.scores, self.labels = [], []
        self.released = defaultdict(list)
        self.counts = Counter()

    def rules_of(self, model):
        if model is not None:
            return self.rules[model]
        every = self.rules.values()
        matures = any(rules.matures for rules in every)
        return SimpleNamespace(wait=max(r.wait for r in every), grace=max(r.grace for r in every), matures=matures)

    def end_of(self, event, rules):
        restarted = self.started if event.waiting else 0
        return max(event.time + rules.wait, event.arrival + rules.grace, restarted + rules.grace)

    def is_recent(self, event, now):
        rules = self.rules_of(event.model)
        if event.waiting and now <= self.end_of(event, rules):
            return True
        return now <= max(event.time, event.arrival) + rules.wait

    def apply(self, sent, now):
        """Returns whether the event was accepted; if not, it is a duplicate."""
        fields = dict.fromkeys(["model", "version", "id", "score", "label", "country"]) | sent
        event = SimpleNamespace(**fields | {"time": sent.get("time", now)}, arrival=now, states_time="time" in sent)
        event.waiting, event.verdict = False, None
        accepted = self.take_label(event, now) if event.score is None else self.take_score(event, now)
        self.counts["accepted" if accepted else "duplicates"] += 1
        return accepted

    def take_score(self, event, now):
        for earlier in self.scores:
            same = (earlier.model, earlier.version, earlier.id) == (event.model, event.version, event.id)
            if same and event.id is not None and self.is_recent(earlier, now):
                if event.label is not None and self.offer(event, earlier, now):
                    self.labels.append(event)
                    return True
                return False
        self.scores.append(event)
        if event.label is not None:
            self.release(event, OUTCOMES[event.label], event.time)
            return True
        event.waiting = True
        for label in self.labels:
            if self.fits(label, event) and now <= self.end_of(label, self.rules[event.model]):
                label.waiting = False
                self.offer(label, event, now)
        return True

    def take_label(self, label, now):
        served = [self.offer(label, score, now) for score in self.scores]
        if not any(served):
            for earlier in self.labels + [score for score in self.scores if score.label is not None]:
                scopes = [(label.model, earlier.model), (label.version, earlier.version)]
                overlaps = earlier.id == label.id and all(None in both or both[0] == both[1] for both in scopes)
                may_replace = self.rules_of(label.model).matures and earlier.waiting and label.time >= earlier.time
                if overlaps and self.is_recent(earlier, now) and not may_replace:
                    return False
            label.waiting = True
        self.labels.append(label)
        return True

    def fits(self, label, score):
        too_late = label.states_time and label.time > score.time + self.rules[score.model].wait
        in_scope = label.model in (None, score.model) and label.version in (None, score.version)
        return label.id == score.id and in_scope and not too_late

    def offer(self, label, score, now):
        rules = self.rules[score.model]
        if not (score.waiting and self.fits(label, score) and now <= self.end_of(score, rules)):
            return False
        if score.verdict and (not rules.matures or label.time < score.verdict.time):
            return False
        if rules.matures:
            score.verdict = label
        else:
            self.release(score, OUTCOMES[label.label], label.time)
        return True

    def tick(self, now):
        for label in self.labels:
            if label.waiting and self.end_of(label, self.rules_of(label.model)) <= now:
                label.waiting = False
                self.counts["unmatched_labels"] += 1
        for score in sorted(self.scores, key=lambda score: score.time):
            rules = self.rules[score.model]
            if score.waiting and self.end_of(score, rules) <= now:
                unlabelled = 0 if rules.missing_is_negative else None
                self.release(
                    score, OUTCOMES[score.verdict.label] if score.verdict else unlabelled, score.time + rules.wait
                )

    def release(self, score, outcome, time):
        score.waiting = False
        if outcome is not None:
            for segment in ["", f"country={score.country}"] if score.country else [""]:
                self.released[score.model, score.version, segment].append((score.score, outcome, time))

    def held(self, stream, window, now):
        pairs = list(enumerate(self.released[stream]))
        if isinstance(window, int):
            return pairs[-window:]
        return [(number, pair) for number, pair in pairs if now - int(window[:-1]) < pair[2] <= now]

    def change_windows(self, windows, now):
        for stream, pairs in self.released.items():
            kept = {number for window in self.windows for number, _ in self.held(stream, window, now)}
            awaits = any(isinstance(window, str) for window in self.windows)
            pairs[:] = [pair for number, pair in enumerate(pairs) if number in kept or (awaits and pair[2] > now)]
        self.windows = windows

    def forget(self, model, version, still_held):
        """`still_held` has (model, id) of scores. How long a spent one is remembered is the daemon's choice."""
        if version is None:
            others = {id for name, id in still_held if name != model}
            orphans = {id for name, id in still_held if name == model} - others
            self.labels = [label for label in self.labels if label.model is not None or label.id not in orphans]

        def stays(event):
            return event.model != model or version not in (None, event.version)

        self.scores, self.labels = list(filter(stays, self.scores)), list(filter(stays, self.labels))
        for stream in [key for key in self.released if key[0] == model and version in (None, key[1])]:
            del self.released[stream]

    def figures(self, stream, window, now):
        pairs = [pair for _, pair in self.held(stream, window, now)]
        positives, negatives = ([score for score, label, _ in pairs if label == wanted] for wanted in (1, 0))
        twice_won = sum((p > n) + (p >= n) for p in positives for n in negatives)
        auc = twice_won / (2 * len(positives) * len(negatives)) if positives and negatives else None
        return len(positives), len(negatives), auc
