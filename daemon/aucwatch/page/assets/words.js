// Numbers, times and names as people read them. Every time is in UTC.

const DASH = "–";
const ALL_VERSIONS = "*";
const count = (value) => value.toLocaleString("en-US");
const some = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
const fixed = (value, digits = 3) => (value == null ? DASH : value.toFixed(digits).replace("-", "−"));
const percent = (value) => `${Number((100 * value).toPrecision(3))}%`;

function signed(value) {
  if (value == null) return DASH;
  const size = Math.abs(value).toFixed(3);
  return Number(size) ? (value < 0 ? "−" : "+") + size : size;
}

const seconds = (rfc3339) => (rfc3339 == null ? null : Date.parse(rfc3339) / 1000);
const stamp = (time) => new Date(time * 1000).toISOString().replace("T", " ").slice(0, -1);
const moment = (time) => stamp(time).slice(0, -4);

function duration(span) {
  const units = [
    ["day", 86400],
    ["hour", 3600],
    ["minute", 60],
  ];
  const [unit, size] = units.find(([, length]) => span >= 2 * length) ?? ["second", 1];
  return some(Math.round(span / size), unit);
}

function windowName({ name, pairs, seconds: span }) {
  if (pairs) return `Last ${some(pairs, "pair")}`;
  return span ? `Last ${name}` : "All pairs";
}

/** `bdi` keeps one name's writing direction from turning the text around it. */
function streamName({ model, version, segment }) {
  return el(
    "span.name",
    el("bdi.model", { title: model }, model),
    version === ALL_VERSIONS
      ? [" ", el("span.version", "as a whole")]
      : version !== "" && [" ", el("span.version", { title: version }, "version ", el("bdi", version))],
    segment !== "" && [" ", el("bdi.segment", { title: segment }, segment)],
  );
}

const SIGNALS = {
  sequential: { title: "AUC dropped", job: "Adds up the evidence of a drop, pair by pair." },
  level: { title: "AUC below reference", job: "Compares each window's AUC with the reference." },
  scores: { title: "Scores shifted", job: "Watches the spread of the scores, with no need for labels." },
  early: { title: "Early labels show a drop", job: "Compares young cohorts with the reference at the same age." },
  expected: { title: "Expected AUC dropped", job: "Works out the AUC from the scores alone." },
  features: { title: "A feature changed", job: "Compares each listed input with the reference." },
};
const signalOf = (name) => SIGNALS[name] ?? { title: name, job: "" };
const isFall = (signal) => given.falls.includes(signal);

const driftOf = (row) => (row.auc == null || row.reference == null ? null : row.auc - row.reference);

/** "bad" while the AUC is known to have fallen, "warn" while only the scores or the inputs have moved. */
function severity(signals = []) {
  if (!signals.length) return null;
  return signals.some(isFall) ? "bad" : "warn";
}

function stateBadges(row) {
  const kind = severity(row.firing);
  return [
    kind && [" ", badge(kind, kind === "bad" ? "firing" : row.firing.includes("features") ? "inputs shifted" : "scores shifted")],
    row.superseded && [" ", badge("plain", "superseded")],
  ];
}
