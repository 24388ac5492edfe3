// Incidents: what fell, why, since when, the suspects, and the signals that saw it. The daemon words the first two.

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
  const fell = `${isFall(fire.signal) ? "AUC" : "Expected AUC"} ${signed(-fire.drop)}`;
  if (fire.drop != null) return fire.confirmed_drop > fire.drop ? `${fell}, then ${signed(-fire.confirmed_drop)}` : fell;
  return fire.psi == null ? DASH : el("abbr", { title: "Population stability index" }, `PSI ${fixed(fire.psi, 2)}`);
}

const suspect = ([feature, figures]) => el("div", el("b", el("bdi", feature)), `: ${figures}`);

const listed = (items) => items.map((item, index) => [index > 0 && ", ", item]);

/** The search of an incident is not bound to the segment that fired, unless that is a class. */
const linkInto = (incident, where) =>
  linkTo(
    { ...incident, segment: incident.segment.startsWith("class=") ? incident.segment : "" },
    askAbout(incident.slices_span ?? [null, null], where),
  );

function facts(incident) {
  const { onset_scored_time: scored, onset_time: onset, onset_event: event, versions, slices, suspects } = incident;
  const link = (changes, text) => el("a", { href: linkTo({ ...incident, ...changes }) }, el("bdi", text));
  const later = incident.signal === "level" && " or later";
  const since = scored
    ? ["First affected predictions", [when(scored), " UTC", later]]
    : event != null && ["Began", [when(onset, event, unitOf(incident)), onset && " UTC", later]];
  const fall = ({ where, auc, reference_auc: before }) =>
    el(
      "div",
      live ? el("a", { href: linkInto(incident, where) }, sliceName(where)) : sliceName(where),
      auc != null && `: AUC ${before == null ? "" : `${fixed(before)} → `}${fixed(auc)}`,
    );
  const blamed = versions.filter((version) => version !== "").map((version) => link({ version }, `version ${version}`));
  return [
    since,
    blamed.length > 0 && ["Shows most in", listed(blamed)],
    suspects.length > 0 && ["Features that changed", suspects.map(suspect)],
    incident.slices_summary != null && ["Where", slices.length > 0 ? slices.map(fall) : incident.slices_summary],
  ].filter(Boolean);
}

function incidentBlock(incident, here) {
  const { title, explanation, parts, episodes: total } = incident;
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
    el("p", explanation),
    el(
      "dl.facts",
      facts(incident).map(([name, value]) => [el("dt", name), el("dd", value)]),
    ),
    live && el("p.actions", el("a", { href: linkInto(incident) }, "Look into its predictions")),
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
