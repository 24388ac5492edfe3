// What is known before the labels, the features, and which signals are armed.

const intervalText = (lower, upper) => ["95% interval ", el("span.whole", `${fixed(lower)} to ${fixed(upper)}`)];

function outlookCard({ projection, signals }) {
  const day = (time) => el("span.whole", moment(seconds(time)).replace(" 00:00:00", ""));
  const tiles = present([
    projection &&
      el(
        "div",
        tile("Projected AUC", fixed(projection.auc), intervalText(projection.auc_lower, projection.auc_upper)),
        note(
          ["What the model's predictions from ", day(projection.from), " to ", day(projection.to)],
          " should show once their labels are all in, going by the labels so far.",
        ),
      ),
    signals?.expected_auc != null &&
      el(
        "div",
        tile(
          "Expected AUC",
          fixed(signals.expected_auc),
          intervalText(signals.expected_auc_lower, signals.expected_auc_upper),
        ),
        note(
          `From the latest scores alone. ${given.blind}`,
          signals.expected_from === "model" && " It borrows their meaning from another version.",
        ),
      ),
  ]);
  return tiles.length > 0 && card("Before the labels are in", el("div.outlook", tiles));
}

function featuresCard({ features, incidents }) {
  if (!features.length) return null;
  const suspects = incidents.filter(({ open }) => open).flatMap((each) => each.features.map(({ feature }) => feature));
  const isSuspect = ({ feature }) => suspects.includes(feature);
  const change = (before, after, write) => [before, after].map((v) => (v == null ? DASH : write(v))).join(" → ");
  const columns = [
    ["Feature", (row) => [el("bdi", row.feature), isSuspect(row) && [" ", badge("warn", "suspect")]], "lead"],
    ["Kind", (row) => row.kind ?? DASH],
    ["PSI", (row) => fixed(row.psi), "number"],
    ["Missing", (row) => change(row.reference_missing, row.missing, percent), "number"],
    ["Own AUC", (row) => change(row.reference_auc, row.auc, fixed), "number"],
  ];
  const rows = features.toSorted((a, b) => isSuspect(b) - isSuspect(a) || (b.psi ?? 0) - (a.psi ?? 0));
  return card(
    ["Features ", el("span.amount", count(features.length))],
    el("div.scrolling", { tabindex: 0 }, table(columns, rows)),
    note(
      "Over all versions, from the reference → now. PSI is how far the values have moved; from 0.1 it counts as high. ",
      "Own AUC is how well the feature ranks by itself. A dash means not known yet.",
    ),
  );
}

function signalList({ title, signals }, psi) {
  const entry = ({ name, firing, why }) =>
    el(
      "div.figure",
      el(
        "dt",
        signalOf(name).title,
        why ? badge("plain", "not armed") : firing ? badge(severity([name]), "firing") : badge("good", "quiet"),
      ),
      el(
        "dd",
        el("code", name),
        ` ${signalOf(name).job}`,
        name === "scores" && psi != null && ` PSI is now ${fixed(psi)}.`,
        why && el("div.why", `Not armed, because ${why}.`),
      ),
    );
  return signals.length > 0 && [el("h3", title), el("dl", signals.map(entry))];
}

function watchingCard({ reference, signals, signal_lists: lists }) {
  return (
    lists.some((list) => list.signals.length) &&
    card(
      "Reference",
      reference?.auc != null && el("p", "The reference AUC is ", el("b", fixed(reference.auc)), `, ${reference.origin}.`),
      reference?.auc == null &&
        el(
          "p.learning",
          el("progress", { value: reference?.progress ?? 0, "aria-label": "Reference learned" }),
          `${Math.floor(100 * (reference?.progress ?? 0))}% learned.`,
        ),
      reference?.warnings.map((warning) => el("p.notice", warning)),
      lists.map((list) => signalList(list, signals?.score_psi)),
    )
  );
}
