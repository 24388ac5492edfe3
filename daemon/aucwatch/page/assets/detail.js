// The chosen stream: its headline, figures and reference.

const FIGURE_NAMES = {
  auc: "AUC",
  auc_stderr: "Standard error",
  gini: "Gini",
  gini_drift: "Gini drift",
  auc_weighted: "Weighted AUC",
  grouped_auc: "Grouped AUC",
  auc_micro: "Micro AUC",
  auc_ovo: "One-against-one AUC",
  missing_classes: "Missing classes",
  average_precision: "Average precision",
  ks: "KS",
  partial_auc: "Partial AUC",
  prevalence: "Prevalence",
  brier: "Brier score",
  log_loss: "Log loss",
  calibration_error: "Calibration error",
  calibration_ratio: "Predicted over observed",
  tpr: "True positive rate",
  fpr: "False positive rate",
  precision: "Precision",
};

function drawDetail(detail, choice, overview) {
  byId("past").hidden = byId("stream-views").hidden = !detail;
  fill("coverage", [detail?.policy, detail?.coverage].filter(Boolean).join(" "));
  if (!detail) return drawAbsent(choice, overview);
  const options = detail.windows.map((spec) => [
    windowName(spec),
    { window: spec.name },
    spec.name === detail.stream.window,
  ]);
  fill("heading", heading(detail.stream, detail.version_count > 1 && !detail.classes), switcher("Window", options));
  fill("headline", headline(detail));
  fill(
    "advice",
    detail.cautions.map((text) => el("p.notice", text)),
  );
  fill("ask", askCard(detail));
  fill("episodes", incidentCard("Incidents", detail, detail.stream));
  fill("outlook", outlookCard(detail));
  fill("features", featuresCard(detail));
  fill("segments", segmentsCard(detail));
  fill("versions", versionsCard(detail));
  fill("figures", detail.stream.version !== ALL_VERSIONS && figuresCard(detail));
  fill("watching", watchingCard(detail));
  drawTimeline(detail);
  drawCohorts(detail);
  drawPictures(detail);
}

function drawAbsent(choice, overview) {
  const row = overview.streams.find((stream) => sameStream(stream, choice));
  const why =
    row && !live
      ? "To stay small enough to mail, this file holds charts for the worst streams only. replay --json has every figure."
      : "There is no such stream. It may have been deleted or retired; choose another from the list.";
  fill("heading", heading(row ?? choice));
  fill(
    "headline",
    row && [tile("AUC", fixed(row.auc)), tile("Drift", signed(driftOf(row))), tile("Pairs", count(row.pairs))],
  );
  fill("advice", el("p.missing", why));
}

function heading(row, hasSiblings) {
  const back = (changes, text) => el("a.back", { href: linkTo({ ...row, ...changes }) }, text);
  const up =
    row.segment !== ""
      ? back({ segment: "" }, "← Whole stream")
      : hasSiblings && row.version !== ALL_VERSIONS && back({ version: ALL_VERSIONS }, "← The model as a whole");
  return el("div", el("h2", streamName(row), stateBadges(row)), up);
}

function headline({ figures, stream, reference, classes, labels, champion, weakest_class: weakest }) {
  const pooled = champion == null ? "over all versions, each ranked by itself" : "of the champion";
  const interval =
    stream.version === ALL_VERSIONS
      ? pooled
      : figures.auc_lower != null && intervalText(figures.auc_lower, figures.auc_upper);
  const learning = reference && reference.auc == null && `reference ${Math.floor(100 * reference.progress)}% learned`;
  const drift = stream.reference == null ? learning || "no reference" : `reference ${fixed(stream.reference)}`;
  const warnings = reference?.warnings.length > 0 && [
    " ",
    pointer("watching", some(reference.warnings.length, "warning")),
  ];
  const driftTile = tile("Drift", signed(figures.auc_drift), drift, warnings);
  driftTile.classList.toggle("bad", severity(stream.firing) === "bad" && figures.auc_drift < 0);
  return [
    tile(
      classes ? "Macro AUC" : "AUC",
      fixed(figures.auc),
      classes ? figures.auc != null && `mean over ${classes - figures.missing_classes} classes` : interval,
    ),
    classes ? weakestTile(weakest) : driftTile,
    tile("Pairs", count(stream.pairs), classes ? "in this window" : `${count(figures.positives)} positive`),
    tile("Not yet counted", count(labels.pending), labels.remark),
  ];
}

const weakestTile = (row) =>
  tile("Lowest AUC of a class", fixed(row?.auc), row && el("a", { href: linkTo(row) }, el("bdi", row.segment)));

function figuresCard({ figures, threshold, max_fpr: maxFpr, weighted }) {
  const entry = ([name, title]) =>
    el(
      "div.figure",
      el("dt", title, el("b", fixed(figures[name], { missing_classes: 0, auc_stderr: 4 }[name]))),
      el("dd", given.help[name]),
    );
  const entries = Object.entries(FIGURE_NAMES)
    .filter(([name]) => figures[name] != null)
    .map(entry);
  return (
    entries.length > 0 &&
    card(
      "Figures",
      el("dl", entries),
      note(
        weighted && "All follow the weights. ",
        figures.partial_auc != null && `max_fpr is ${maxFpr}. `,
        threshold != null && `The threshold is ${threshold}. `,
      ),
    )
  );
}
