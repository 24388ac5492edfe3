// The AUC over time, with its interval, the reference and the episodes.

const SHORTEST_AXIS = 10; // Seconds or pairs.
const RANGES = { "1m": 60, "10m": 600, "1h": 3600, "24h": 86400, "7d": 7 * 86400, "30d": 30 * 86400 };

function drawTimeline(detail) {
  const past = detail.timeline;
  const timed = past.time.every((time) => time != null) && (live || past.time.at(-1) > past.time[0]);
  const places = timed ? past.time : past.pairs;
  const end = places.at(-1);
  const offered = Object.keys(RANGES).filter((name) => live && (RANGES[name] <= 600 || RANGES[name] < end - places[0]));
  const range = offered.find((name) => name === chosen().range) ?? "all";
  const options = [...offered, "all"].map((name) => [name, { range: name }, name === range]);
  fill("asking", live && el("a.back", { href: linkWith({ ask: 1 }) }, "Ask about all of it, or drag over a span"));
  fill("ranges", offered.length > 0 && switcher("Range", options));

  const start = range === "all" ? Math.min(places[0], end - SHORTEST_AXIS) : end - RANGES[range];
  const first = places.findLast((place) => place < start) ?? start;
  const points = settled(places.map((place, index) => ({ place, ...pointOf(past, index) }))).filter(
    ({ place }) => place >= first,
  );
  if (points.every((point) => point.auc == null)) return chart("timeline", { missing: "There is no AUC to draw yet." });

  const onAxis = timed ? stamp : (place) => place;
  const xs = (run) => run.map((point) => onAxis(point.place));
  const reference = detail.stream.reference;
  const spells = spellsOf(detail.episodes, timed, end).filter((spell) => spell.until >= start);
  const bands = runsWithInterval(points);
  chart("timeline", {
    onZoom: live ? (dragged) => askAboutDrag(dragged, detail.lag) : null,
    traces: [
      ...bands.map((run) => band(xs(run), run)),
      reference != null &&
        line([start, end].map(onAxis), [reference, reference], "text", {}, { width: 1, dash: "5px,4px" }),
      line(
        xs(points),
        points.map((point) => point.auc),
        "accent",
        {
          mode: points.length < 20 ? "lines+markers" : "lines",
          cliponaxis: range !== "all",
          text: points.map(describePoint),
          hovertemplate: "%{text}",
        },
      ),
    ].filter(Boolean),
    layout: {
      hovermode: "x",
      xaxis: axis(timed ? "Time (UTC)" : "Pairs seen", {
        type: timed ? "date" : "linear",
        range: [start, end].map(onAxis),
        tickangle: 0,
        nticks: Math.round(byId("timeline").clientWidth / 110) + 1,
      }),
      yaxis: axis("", { range: aucRange(points, reference), tickformat: ".3f" }),
      shapes: spells.flatMap((spell) => shading(spell, onAxis)),
    },
    legend: [
      key("accent", "AUC"),
      bands.length > 0 && key("band", "95% interval"),
      reference != null && key("dashed", "Reference"),
      spells.some((spell) => spell.kind === "bad") && key("episode", "AUC signal firing"),
      spells.some((spell) => spell.kind === "warn") && key("strip", "Scores or inputs shifted"),
    ],
  });
}

const pointOf = (columns, index) =>
  Object.fromEntries(Object.keys(columns).map((name) => [name, columns[name][index]]));

function describePoint({ auc, lower, upper, estimated }) {
  const interval = lower == null ? "" : `<br>${estimated ? "about " : ""}${fixed(lower)} to ${fixed(upper)}`;
  return `<b>AUC ${fixed(auc)}</b>${interval}`;
}

function runsWithInterval(points) {
  const runs = [[]];
  for (const point of points) {
    if (point.lower == null) runs.push([]);
    else runs.at(-1).push(point);
  }
  return runs.filter((run) => run.length > 1);
}

function band(x, run) {
  const y = [...run.map((point) => point.upper), ...run.map((point) => point.lower).reverse()];
  return line([...x, ...[...x].reverse()], y, "band", { fill: "toself", fillcolor: colour("band") }, { width: 0 });
}

const widthOf = (point) => (point.lower == null ? 1 : point.upper - point.lower);

/** The widest interval that is not wild: one of a window that holds far fewer pairs than it mostly does. */
function widestUsual(points) {
  const widths = points.filter((point) => point.auc != null).map(widthOf);
  return 4 * (widths.sort((a, b) => a - b)[widths.length >> 1] ?? 1);
}

/** Without the wild values of a window's first few pairs, which would look like a dip. */
function settled(points) {
  const widest = widestUsual(points);
  return points.slice(points.findIndex((point) => widthOf(point) <= widest));
}

/** Room for every AUC, but not for a wild interval, which would flatten all else. */
function aucRange(points, reference) {
  const widest = widestUsual(points);
  const ends = (point) => (widthOf(point) <= widest ? [point.auc, point.lower, point.upper] : point.auc);
  return paddedRange(present([points.map(ends), reference]), 0.01);
}

/** The spans in which signals fired, with those of one kind joined where they overlap. */
function spellsOf(episodes, timed, end) {
  const placeOf = (event) => (timed ? seconds(event.time) : event.event);
  const spells = episodes
    // The other signals count scores, which have no place among pairs.
    .filter(({ fire }) => (timed ? fire.time != null : isFall(fire.signal)))
    .map(({ fire, clear }) => ({
      kind: severity([fire.signal]),
      from: placeOf(fire),
      until: (clear && placeOf(clear)) ?? end,
    }))
    .sort((a, b) => a.kind.localeCompare(b.kind) || a.from - b.from);
  const joined = [];
  for (const spell of spells) {
    const last = joined.at(-1);
    if (last?.kind === spell.kind && spell.from <= last.until) last.until = Math.max(last.until, spell.until);
    else joined.push(spell);
  }
  return joined;
}

function shading({ kind, from, until }, onAxis) {
  const area = { type: "rect", yref: "paper", layer: "below", x0: onAxis(from), x1: onAxis(until), y0: 0, y1: 1 };
  if (kind === "warn")
    return [
      { ...area, layer: "above", y1: 0.025, fillcolor: colour("amber"), line: { width: 1, color: colour("amber") } },
    ];
  const edge = { ...area, type: "line", x1: area.x0, line: { width: 1, color: colour("bad") } };
  return [{ ...area, fillcolor: colour("episode"), line: { width: 0 } }, edge];
}
