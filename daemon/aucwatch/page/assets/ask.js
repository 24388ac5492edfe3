// Asking the history about a span: its slices, its figures by a field, and its worst cases. The address holds the
// question, in keys that start with "ask": its start and end, a key for each filter, and the field to narrow by.

const WORST_SHOWN = 20;
const VALUES_SHOWN = 50;
const WHERE = "ask.where.";

let inquiry = null; // The latest question, with its answers as they come.

const askKeys = () => Object.keys(chosen() ?? {}).filter(isAskKey);
const filtersOf = (where) => Object.fromEntries(Object.entries(where).map(([field, value]) => [WHERE + field, value ?? ""]));
const noQuestion = () => Object.fromEntries(askKeys().map((name) => [name, null]));

/** A new question. Either end of its span may be null. */
const askAbout = ([start, end], where = {}) => ({ ...noQuestion(), ask: 1, "ask.start": start, "ask.end": end, ...filtersOf(where) });

function chosenFilters() {
  const choice = chosen();
  return askKeys().flatMap((name) => (name.startsWith(WHERE) ? [[name.slice(WHERE.length), choice[name]]] : []));
}

/** The timeline shows when pairs counted, which is `lag` after they were scored. */
function askAboutDrag(range, lag) {
  const [start, end] = range.map((place) => Date.parse(`${place.replace(" ", "T")}${place.length > 10 ? "Z" : ""}`) / 1000 - lag);
  const time = (value) => new Date(value * 1000).toISOString().replace(".000", "");
  location.hash = linkWith({ ask: 1, "ask.start": time(Math.floor(start)), "ask.end": time(Math.floor(end) + 1) });
}

function parametersOf({ model, version, segment }) {
  const { "ask.start": start, "ask.end": end } = chosen();
  const named = Object.entries({ model, version: version === ALL_VERSIONS ? null : version, start, end });
  const conditions = [segment, ...chosenFilters().map((filter) => filter.join("="))].filter(Boolean);
  return [...named.filter(([, value]) => value != null), ...conditions.map((text) => ["where", text])];
}

const questionUrl = (route, parameters) => urlOf(`v1/${route}?${new URLSearchParams(parameters)}`);

async function answerTo(url) {
  try {
    const reply = await fetch(url, { cache: "no-store" });
    const text = await reply.text();
    if (!reply.ok) return { error: JSON.parse(text).error };
    return url.includes("/v1/pairs?") ? { rows: text.split("\n").filter(Boolean).map((line) => JSON.parse(line)) } : JSON.parse(text);
  } catch (error) {
    return { error: `There is no answer (${error.message}).` };
  }
}

/** A question is costly, so it is not asked again as the page refreshes. */
function answers(parameters, field) {
  const urls = {
    whole: questionUrl("query", parameters),
    slices: questionUrl("slices", parameters),
    values: field != null && questionUrl("query", [...parameters, ["by_field", field]]),
    worst: questionUrl("pairs", [...parameters, ["order", "worst"], ["limit", WORST_SHOWN]]),
  };
  const earlier = inquiry ?? {};
  inquiry = {};
  for (const [name, url] of Object.entries(urls).filter(([, url]) => url)) {
    const part = (inquiry[name] = earlier[name]?.url === url ? earlier[name] : { url });
    part.asked ??= answerTo(url).then((answer) => ((part.answer = answer), draw()));
  }
  return inquiry;
}

function whenAnswered({ answer }, show) {
  if (!answer) return note("Asking…");
  return answer.error ? el("p.notice", answer.error) : show(answer);
}

const valueName = (value) => (value == null || value === "" ? el("i", "missing") : el("bdi", value));
const sliceName = (where) =>
  Object.entries(where).map(([field, value], index) => [index > 0 && " and ", el("bdi", field), " = ", valueName(value)]);
const pairsIn = (row) => row.positives + (row.missing_classes == null ? row.negatives : 0);
const intervalOf = (row) => (row.auc_lower == null ? "" : `${fixed(row.auc_lower)} to ${fixed(row.auc_upper)}`);

function wholeOf({ rows: [row], notes }) {
  return [
    el(
      "div.tiles",
      tile("AUC", fixed(row.auc), intervalOf(row)),
      tile("Pairs", count(pairsIn(row))),
      row.missing_classes == null && tile("Positives", count(row.positives)),
      row.grouped_auc != null && tile("Grouped AUC", fixed(row.grouped_auc)),
    ),
    notes.length > 0 && note(notes.join(" ")),
  ];
}

function slicesOf({ slices, summary, notes }) {
  const columns = [
    ["Slice", ({ where }) => el("a", { href: linkWith(filtersOf(where)) }, sliceName(where)), "lead"],
    ["Pairs", (slice) => count(slice.pairs), "number"],
    ["AUC", (slice) => fixed(slice.auc), "number"],
    ["Reference", (slice) => fixed(slice.reference_auc), "number"],
    ["Share of the fall", (slice) => (slice.share_of_drop == null ? DASH : `${Math.round(100 * slice.share_of_drop)}%`), "number"],
  ];
  return [slices.length > 0 ? table(columns, slices) : el("p", summary), notes.length > 0 && note(notes.join(" "))];
}

function valuesOf({ rows }) {
  // By the top of the interval, so that a handful of pairs does not come first by chance.
  const worst = rows.toSorted((a, b) => (a.auc_upper ?? a.auc ?? 2) - (b.auc_upper ?? b.auc ?? 2));
  const link = ({ where }) => el("a", { href: linkWith({ ...filtersOf(where), "ask.by": null }) }, valueName(Object.values(where)[0]));
  const columns = [
    ["Value", link, "lead"],
    ["Pairs", (row) => count(pairsIn(row)), "number"],
    ["AUC", (row) => fixed(row.auc), "number"],
    ["95% interval", intervalOf, "number"],
  ];
  return [
    el("div.scrolling", { tabindex: 0 }, table(columns, worst.slice(0, VALUES_SHOWN))),
    rows.length > VALUES_SHOWN && note(`These are the worst ${VALUES_SHOWN} of ${count(rows.length)}.`),
  ];
}

function worstOf({ rows }) {
  const cases = rows.filter((row) => row.label !== 0);
  if (!cases.length) return note("There is no positive among these pairs.");
  const number = (score) => String(Number(score.toPrecision(4)));
  const has = (name) => cases.some((row) => row[name]);
  const text = (name, heading = name) => has(name) && [heading, (row) => (row[name] == null ? DASH : el("bdi", row[name]))];
  const own = ["id", "version", "time", "score", "label", "label_time", "weight"];
  const columns = [
    text("id", "Id"),
    ["Scored (UTC)", (row) => (row.time ? moment(seconds(row.time)) : DASH), "whole"],
    ["Score", (row) => [row.score].flat().map(number).join(", "), "whole"],
    cases[0].label !== 1 && text("label", "Class"),
    text("version", "Version"),
    ...Object.keys(cases[0]).map((name) => !own.includes(name) && text(name)),
  ];
  return el("div.scrolling.cases", { tabindex: 0 }, table(columns.filter(Boolean), cases));
}

function spanName() {
  const [start, end] = ["ask.start", "ask.end"].map((name) => seconds(chosen()[name]));
  const ends = [start && `from ${moment(start)}`, end && `until ${moment(end)}`].filter(Boolean);
  return ends.length ? `Predictions ${ends.join(" ")} UTC` : "All predictions in the history";
}

function askCard(detail) {
  if (!live || !askKeys().length) return (inquiry = null);
  const parameters = parametersOf(detail.stream);
  const { "ask.by": field } = chosen();
  const { whole, slices, values, worst } = answers(parameters, field);
  const filters = chosenFilters();
  const chip = ([name, value]) =>
    el("a.chip", { href: linkWith({ [WHERE + name]: null }), title: "Remove this filter" }, sliceName({ [name]: value }), " ×");
  const options = detail.fields.map((name) => [name, { "ask.by": name === field ? null : name }, name === field]);
  const download = (format, text) =>
    el("a", { href: questionUrl("pairs", [...parameters, ["format", format]]), download: `pairs.${format}` }, text);
  const actions = [el("button.reset", { "data-asks": "again" }, "Ask again"), el("a", { href: linkWith(noQuestion()) }, "Close")];
  return el(
    "section.card.ask",
    el("div.bar", el("h3", spanName()), el("div.actions", actions)),
    el("div.chips", filters.map(chip)),
    el("div", { id: "ask-whole" }, whenAnswered(whole, wholeOf)),
    el("h3", "Where it fell against the reference"),
    el("div", { id: "ask-slices" }, whenAnswered(slices, slicesOf)),
    options.length > 0 && el("div.bar.narrowing", el("h3", "Narrow by"), switcher("Narrow by", options)),
    el("div", { id: "ask-values" }, values && whenAnswered(values, valuesOf)),
    el(
      "div.bar.narrowing",
      el("h3", detail.classes ? "Worst-ranked cases" : "Worst-ranked positives"),
      el("div.actions", "Download all these pairs:", download("csv", "CSV"), download("jsonl", "JSON Lines")),
    ),
    el("div", { id: "ask-worst" }, whenAnswered(worst, worstOf)),
  );
}

addEventListener("click", ({ target }) => target.dataset.asks && ((inquiry = null), draw()));
