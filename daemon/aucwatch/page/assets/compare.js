// Streams side by side: the segments or classes of a version, and the versions of a model.

const isClass = (row) => row.segment.startsWith("class=");

/** The rows' intervals on one scale: what that scale is, and the cell of each row. */
function intervals(rows) {
  const ends = (row) => [row.auc, row.reference, row.figures?.auc_lower, row.figures?.auc_upper];
  const values = rows.flatMap(ends).filter((value) => value != null);
  const [low, high] = [Math.floor(20 * Math.min(...values)) / 20, Math.ceil(20 * Math.max(...values)) / 20];
  const at = (value) => (high > low ? (100 * (value - low)) / (high - low) : 50);
  const cell = (row) => {
    const [auc, reference, lower, upper] = ends(row);
    return (
      auc != null &&
      el(
        `div.interval.${severity(row.firing) === "bad" ? "bad" : "usual"}`,
        { title: lower != null && `95% interval ${fixed(lower)} to ${fixed(upper)}` },
        lower != null && el("i.span", { style: `left:${at(lower)}%;width:${at(upper) - at(lower)}%` }),
        reference != null && el("i.tick", { style: `left:${at(reference)}%` }),
        el("i.point", { style: `left:${at(auc)}%` }),
      )
    );
  };
  return [values.length > 0 && el("div.scale", el("span", fixed(low, 2)), el("span", fixed(high, 2))), cell];
}

function comparison(heading, name, rows, more = []) {
  const [scale, interval] = intervals(rows);
  const columns = [
    [heading, (row) => el("span", el("a", { href: linkTo(row) }, name(row)), stateBadges(row)), "lead"],
    [scale, interval, "wide"],
    ["AUC", (row) => fixed(row.auc), "number"],
    rows.some((row) => row.reference != null) && ["Drift", (row) => signed(driftOf(row)), "number"],
    ["Pairs", (row) => count(row.pairs), "number"],
    ...more,
  ];
  return [
    el(
      "div.legend",
      key("accent.dot", "AUC"),
      key("band", "95% interval"),
      rows.some((row) => row.reference != null) && key("tick", "Reference"),
    ),
    el("div.scrolling.compared", { tabindex: 0 }, table(columns.filter(Boolean), rows)),
  ];
}

function segmentsCard({ segments, segment_count: total, classes }) {
  if (!segments.length) return null;
  const onlyClasses = classes && segments.every(isClass);
  const title = onlyClasses ? "Each class against the rest" : classes ? "Classes and segments" : "Segments";
  return card(
    [title, " ", el("span.amount", count(total))],
    comparison(onlyClasses ? "Class" : "Segment", (row) => el("bdi", row.segment), segments),
    total > segments.length && note(`These are the worst ${segments.length}. The list of streams has the others.`),
  );
}

const standingBadge = (standing) => badge({ better: "good", worse: "bad" }[standing] ?? "plain", standing);

function againstChampion(row, champion) {
  if (row.version === champion) return badge("plain", "champion");
  const { champion_auc_difference: gain, champion_p_value: p, champion_shared_ids: shared } = row.figures ?? {};
  if (gain == null) return el("small", shared ? "too few shared ids" : "no shared ids");
  const chance = p == null ? "" : p < 0.001 ? "p < 0.001, " : `p = ${fixed(p)}, `;
  return el("span", `${signed(gain)} `, standingBadge(row.standing), el("small", chance + some(shared, "shared id")));
}

function versionsCard({ versions, version_count: total, champion, classes }) {
  if (!versions.length) return null;
  const tested = !classes && versions.some((row) => row.version === champion);
  const test = ["Against champion", (row) => againstChampion(row, champion), "whole verdict"];
  return card(
    tested ? "Champion against challenger" : "Versions",
    comparison(
      "Version",
      (row) => el("bdi", row.version === "" ? "no version" : `version ${row.version}`),
      versions,
      tested ? [test] : [],
    ),
    tested &&
      note("The gap is from a paired DeLong test on the ids that both scored. It counts as clear below p = 0.05."),
    champion == null &&
      !classes &&
      versions.filter((row) => !row.superseded).length > 1 &&
      note("If these score the same ids, name a ", el("code", "champion"), " to test the others against it."),
    total > versions.length &&
      note(`Showing ${versions.length} of ${count(total)} versions. The list of streams has the others.`),
  );
}
