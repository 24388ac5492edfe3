// Incidents: what fell, whether the mix or the model did it, since when, the suspects, and the signals that saw it.

const unitOf = (fire) => (isFall(fire.signal) ? "pair" : "score");
const when = (time, event, unit) => el("span.whole", time ? moment(seconds(time)) : `${unit} ${count(event)}`);

/** In time, or in events where times are missing or alike. */
function gap(from, to, unit) {
  const span = from.time && to.time ? seconds(to.time) - seconds(from.time) : 0;
  return span > 0 ? duration(span) : some(to.event - from.event, unit);
}

function ended({ fire, clear }) {
  if (!clear) return badge(severity([fire.signal]), "still firing");
  return el("span", badge("good", "cleared"), ` after ${gap(fire, clear, unitOf(fire))}`);
}

function size({ fire }) {
  if (fire.drop != null) return `${isFall(fire.signal) ? "AUC" : "Expected AUC"} ${signed(-fire.drop)}`;
  return fire.psi == null ? DASH : el("abbr", { title: "Population stability index" }, `PSI ${fixed(fire.psi, 2)}`);
}

/** The title of an incident, and the sentence that explains it. */
function mixOrModel({ signal, drop, drop_from_mix: mix }) {
  if (!isFall(signal)) return [signalOf(signal).title, "No signal has seen the AUC itself fall."];
  if (drop == null) return [signalOf(signal).title];
  const fell = `AUC fell ${fixed(drop)}`;
  if (mix == null) return [fell, "It is not known whether the mix or the model did it."];
  const split = `The mix of cases explains ${fixed(mix)}, and a change in what the scores mean ${fixed(drop - mix)}.`;
  return mix > drop / 2
    ? [`Mostly the mix: ${fell}`, `${split} A fault that narrows the scores looks like the mix too.`]
    : [`Mostly the model: ${fell}`, split];
}

const threeDigits = (value) => Number(value.toPrecision(3)).toLocaleString("en-US", { maximumSignificantDigits: 3 });

/** For each kind of change: what happened, what is measured, and how to write that. */
const CHANGES = {
  missing: ["changed in how often it has no value", "missing", percent],
  new_category: ["has a new category", "share in other", percent],
  scale: ["changed its scale", "typical size", threeDigits],
  distribution: ["changed its distribution", "PSI", (value) => fixed(value, 2)],
  relationship: ["no longer follows the other features", "correlation", (value) => fixed(value, 2)],
  own_auc: ["no longer predicts the label", "own AUC", fixed],
};

function suspect({ feature, change, before, after }) {
  const [happened, measure, write] = CHANGES[change];
  const values = el("span.whole", `${write(before)} → ${write(after)}`);
  return el("div", el("b", el("bdi", feature)), ` ${happened}: ${measure} `, values);
}

const listed = (items) => items.map((item, index) => [index > 0 && ", ", item]);

function facts(incident) {
  const { onset_scored_time: scored, onset_time: onset, onset_event: event, versions, segments, features } = incident;
  const link = (changes, text) => el("a", { href: linkTo({ ...incident, ...changes }) }, el("bdi", text));
  const since = scored
    ? ["First affected predictions", [when(scored), " UTC"]]
    : event != null && ["Began", [when(onset, event, unitOf(incident)), onset && " UTC"]];
  const fall = ({ segment, drop }) => [link({ segment }, segment), ` ${signed(-drop)}`];
  const blamed = versions.filter((version) => version !== "").map((version) => link({ version }, `version ${version}`));
  return [
    since,
    blamed.length > 0 && ["Most to blame", listed(blamed)],
    features.length > 0 && ["Likeliest features", features.map(suspect)],
    segments.length > 0 && ["Fell most", listed(segments.slice(0, 3).map(fall))],
  ].filter(Boolean);
}

function incidentBlock(incident, here) {
  const [title, explanation] = mixOrModel(incident);
  const { parts, episodes: total } = incident;
  const columns = [
    ["Signal", ({ fire }) => el("span", `${signalOf(fire.signal).title} `, el("code", fire.signal))],
    parts.some(({ fire }) => !here || !sameStream(fire, here)) && [
      "Stream",
      ({ fire }) => el("a", { href: linkTo(fire) }, streamName(fire)),
    ],
    [parts[0].fire.time ? "Fired (UTC)" : "Fired", ({ fire }) => when(fire.time, fire.event, unitOf(fire))],
    ["Size", size, "whole"],
    ["State", ended, "whole"],
  ];
  const state = incident.open ? badge(severity(incident.signals), "open") : badge("good", "over");
  return el(
    "article.incident",
    el("h4", title, " ", state),
    explanation && el("p", explanation),
    el(
      "dl.facts",
      facts(incident).map(([name, value]) => [el("dt", name), el("dd", value)]),
    ),
    table(columns.filter(Boolean), parts),
    total > parts.length && note(`These are ${parts.length} of its ${count(total)} episodes.`),
  );
}

/** `here` is the stream on show, which need not be named again. */
function incidentCard(title, { incidents, incident_count: total }, here) {
  if (!incidents.length) return null;
  return card(
    [title, " ", el("span.amount", count(total))],
    el(
      "div.scrolling.incidents",
      { tabindex: 0 },
      incidents.map((incident) => incidentBlock(incident, here)),
    ),
    total > incidents.length && note(`Showing ${incidents.length}: those still open, then the latest.`),
  );
}
