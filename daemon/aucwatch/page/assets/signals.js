// What is known before the labels, the features, and which signals are armed.

const ORIGINS = {
  learned: "learned from the first pairs",
  file: "from the reference file",
  stated: "stated in the config",
  uploaded: "from uploaded pairs",
};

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
          "From the latest scores alone. It follows who is scored, and is blind to a change in what the scores mean.",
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

const whyUnarmed = ({ reason, ready }) =>
  `${reason}.${ready ? ` It should be armed by about ${moment(seconds(ready)).slice(0, -3)} UTC.` : ""}`;

/** The statuses that speak for a stream: its own, and its model's. */
const statusesOf = ({ signals, model_signals: model, classes }) => (classes ? [] : present([signals, model]));

/** Why nothing could fire on a fall here, or null if something could. */
function unwatchedAdvice(detail) {
  const statuses = statusesOf(detail);
  if (!statuses.length || statuses.some(({ firing }) => Object.keys(firing).some(isFall))) return null;
  const [soonest] = statuses
    .flatMap(({ unarmed }) => Object.entries(unarmed))
    .filter(([signal]) => isFall(signal))
    .sort(([, a], [, b]) => (seconds(a.ready) ?? Number.MAX_VALUE) - (seconds(b.ready) ?? Number.MAX_VALUE));
  if (!soonest) return "A fall in this AUC would not fire: the config turns those signals off.";
  return ["A fall in this AUC would not fire yet. ", el("code", soonest[0]), ` is not armed: ${whyUnarmed(soonest[1])}`];
}

function signalList({ firing, unarmed, score_psi: psi }, leftOut = []) {
  const state = (signal) => {
    if (signal in unarmed) return badge("plain", "not armed");
    return firing[signal] ? badge(severity([signal]), "firing") : badge("good", "quiet");
  };
  const entry = (signal) =>
    el(
      "div.figure",
      el("dt", signalOf(signal).title, state(signal)),
      el(
        "dd",
        el("code", signal),
        ` ${signalOf(signal).job}`,
        signal === "scores" && psi != null && ` PSI is now ${fixed(psi)}.`,
        signal in unarmed && el("div.why", `Not armed: ${whyUnarmed(unarmed[signal])}`),
      ),
    );
  const names = Object.keys({ ...firing, ...unarmed }).filter((signal) => !leftOut.includes(signal));
  return names.length > 0 && el("dl", names.sort().map(entry));
}

function watchingCard({ reference, signals, model_signals: model, stream, version_count: versions }) {
  const own = signals && signalList(signals);
  const ofModel = model && signalList(model, signals && versions === 1 ? ["sequential"] : []);
  const auc = reference ? reference.auc : stream.reference;
  return (
    (own || ofModel) &&
    card(
      "Reference and signals",
      auc != null &&
        el("p", "The reference AUC is ", el("b", fixed(auc)), reference && `, ${ORIGINS[reference.origin]}`, "."),
      reference?.progress < 1 &&
        el(
          "p.learning",
          el("progress", { value: reference.progress, "aria-label": "Reference learned" }),
          `${Math.floor(100 * reference.progress)}% learned.`,
        ),
      reference?.warnings.map((warning) => el("p.notice", warning)),
      own,
      own && ofModel && el("h3", "Signals of the model as a whole"),
      ofModel,
    )
  );
}
