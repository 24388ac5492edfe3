// The AUC of each period's predictions, by how long their labels had to come.

const AGE_SHADES = ["second", "good", "muted", "amber", "bad"];
const STEADY_POSITIVES = 20;
const FULL_TINT = 0.1; // The gap from the reference that gets the strongest colour.

function cellOf(cohort, horizon) {
  const [auc, lower, upper, positives, complete] = cohort.cells[horizon] ?? [];
  return { auc, lower, upper, positives, complete };
}

function drawCohorts({ cohorts, cohort_count: total, horizons, labels }) {
  const worthShowing = cohorts.length > 0 && horizons.length > 0 && labels.lag;
  byId("cohorts").hidden = !worthShowing;
  if (!worthShowing) return;
  chart("cohort-chart", cohortChart(cohorts, horizons));
  fill(
    "cohort-table",
    el("div.scrolling.ages", { tabindex: 0 }, table(cohortColumns(cohorts, horizons), cohorts)),
    note(
      "Compare down a column, since a young cohort's AUC differs from an old one's. ",
      horizons.some((each) => each.reference_auc != null) &&
        "Red means that the whole 95% interval is under the reference at that age. ",
      "A striped cell with * is incomplete: it has not reached that age, or some of its events were left out. ",
      total > cohorts.length && `These are the latest ${cohorts.length} of ${count(total)} cohorts.`,
    ),
  );
}

function cohortColumns(cohorts, horizons) {
  const byDay = cohorts.every(({ start }) => seconds(start) % 86400 === 0);
  const age = ({ horizon, reference_auc: reference }) => [
    el("span", `After ${horizon}`, reference != null && el("small", `ref. ${fixed(reference)}`)),
    (cohort) => ageCell(cellOf(cohort, horizon), reference),
  ];
  return [
    ["Scored from (UTC)", ({ start }) => moment(seconds(start)).slice(0, byDay ? 10 : undefined), "whole"],
    cohorts.some(({ version }) => version !== "") && ["Version", ({ version }) => el("bdi", version)],
    ...horizons.map(age),
  ].filter(Boolean);
}

function ageCell({ auc, lower, upper, positives, complete }, reference) {
  if (positives == null) return el("div.age", DASH);
  const interval = lower == null ? "" : `, 95% interval ${fixed(lower)} to ${fixed(upper)}`;
  const title = `${complete ? "" : "Incomplete: "}${some(positives, "positive")}${interval}`;
  if (!complete) return el("div.age.incomplete", { title }, `${fixed(auc)}*`);
  const under = reference != null && upper != null && upper < reference;
  const tint = under && `--tint:${Math.round(15 + 25 * Math.min((reference - auc) / FULL_TINT, 1))}%`;
  return el(under ? "div.age.under" : "div.age", { title, style: tint }, fixed(auc));
}

/** Left to itself, Plotly spans a single period with a millisecond, and marks hours between a few days. */
function periodAxis(cohorts) {
  const starts = [...new Set(cohorts.map(({ start }) => seconds(start)))].sort((a, b) => a - b);
  const daily = starts.every((start) => start % 86400 === 0);
  const room = Math.max(daily ? 86400 : 3600, 0.02 * (starts.at(-1) - starts[0]));
  const ticks = starts.length < 8 && { tickvals: starts.map(stamp), tickformat: daily ? "%Y-%m-%d" : "%m-%d %H:%M" };
  return { range: [starts[0] - room, starts.at(-1) + room].map(stamp), ...ticks };
}

/** Room for all but the wild AUCs of cohorts that have had unusually few positives. The table has those. */
function cohortRange(cohorts, horizons) {
  const cells = cohorts.flatMap((cohort) => horizons.map(({ horizon }) => cellOf(cohort, horizon)));
  const rated = cells.filter(({ auc }) => auc != null);
  const counts = rated.map(({ positives }) => positives).sort((a, b) => a - b);
  const usual = rated.filter(({ positives }) => positives >= Math.min(counts[counts.length >> 1] / 4, STEADY_POSITIVES));
  return paddedRange(usual.map(({ auc }) => auc), 0.02);
}

function cohortChart(cohorts, horizons) {
  const oldestFirst = cohorts.toReversed();
  const shadeOf = (index) => (index === horizons.length - 1 ? "accent" : AGE_SHADES[index % AGE_SHADES.length]);
  const trace = (drawn, horizon, shade, more) =>
    line(
      drawn.map(({ start }) => stamp(seconds(start))),
      drawn.map((cohort) => cellOf(cohort, horizon).auc),
      shade,
      { hovertemplate: "AUC %{y:.3f}<br>%{x}", ...more },
      { width: 1.5 },
    );
  const traces = horizons.flatMap(({ horizon }, index) => {
    const [shade, isComplete] = [shadeOf(index), (cohort) => cellOf(cohort, horizon).complete];
    const complete = oldestFirst.filter(isComplete);
    const sideBySide = new Set(complete.map(({ start }) => start)).size < 0.75 * complete.length;
    const runs = [...Map.groupBy(complete, ({ version }) => sideBySide && version).values()];
    // At the ages after its first incomplete one, a cohort would show the same figure again.
    const growing = oldestFirst.filter(
      (cohort) => horizons.findIndex((each) => !cellOf(cohort, each.horizon).complete) === index,
    );
    return [
      ...runs.map((run) => trace(run, horizon, shade, { mode: "lines+markers", marker: { size: 4 } })),
      trace(growing, horizon, shade, { mode: "markers", marker: { size: 6, symbol: "circle-open" } }),
    ];
  });
  if (traces.every(({ y }) => y.every((auc) => auc == null))) return { missing: "No cohort has both classes yet." };
  return {
    traces,
    layout: {
      xaxis: axis("Scored from (UTC)", { type: "date", ...periodAxis(cohorts) }),
      yaxis: axis("", { tickformat: ".2f", range: cohortRange(cohorts, horizons) }),
    },
    legend: [
      horizons.map(({ horizon }, index) => key(shadeOf(index), `After ${horizon}`)),
      key("ring", "Incomplete"),
    ],
  };
}
