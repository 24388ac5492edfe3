// The four pictures of a binary window.

const ONE_CLASS = { missing: "This needs at least one positive and one negative." };

function drawPictures(detail) {
  byId("pictures").hidden = !detail.pictures || !detail.stream.pairs;
  if (byId("pictures").hidden) return;
  chart("roc", rocChart(detail));
  chart("precision-recall", precisionRecallChart(detail));
  chart("calibration", calibrationChart(detail));
  chart("histogram", histogramChart(detail));
}

const cutOffs = (curve) => curve.threshold.map((value) => (value == null ? "" : `<br>at a cut-off of ${value}`));

function deployed(x, y) {
  if (x == null || y == null) return [];
  const marker = { size: 10, color: colour("text"), line: { color: colour("card"), width: 2 } };
  return [{ x: [x], y: [y], name: "", mode: "markers", marker, hovertemplate: "The deployed threshold" }];
}

function rocChart({ pictures: { roc }, figures, champion_roc: champion, threshold }) {
  if (!roc.fpr.length) return ONE_CLASS;
  const hovertemplate = "Catches %{y:.1%} of positives<br>and %{x:.1%} of negatives%{text}";
  return {
    traces: [
      guide([0, 1], [0, 1]),
      ...(champion ? [line(champion.fpr, champion.tpr, "second")] : []),
      line(roc.fpr, roc.tpr, "accent", { text: cutOffs(roc), hovertemplate }),
      ...deployed(figures.fpr, figures.tpr),
    ],
    layout: { xaxis: unitAxis("False positive rate"), yaxis: unitAxis("True positive rate") },
    legend: [
      champion && [key("accent", "This version"), key("second", "Champion")],
      key("dashed", "Guessing"),
      threshold != null && key("dot", `Threshold ${threshold}`),
    ],
    caption: "What each cut-off catches, against its false alarms. Nearer the top left is better.",
  };
}

function precisionRecallChart({ pictures: { precision_recall: curve, thinned }, figures, threshold }) {
  if (!curve.recall.length) return ONE_CLASS;
  const hovertemplate = "Precision %{y:.1%}, recall %{x:.1%}%{text}";
  // Each precision holds back to the recall before it, as in the average precision. Thinning leaves no true steps.
  const style = { shape: thinned ? "linear" : "vh" };
  const hover = { text: ["", ...cutOffs(curve)], hovertemplate };
  const steps = line([0, ...curve.recall], [curve.precision[0], ...curve.precision], "accent", hover, style);
  return {
    traces: [
      guide([0, 1], [figures.prevalence, figures.prevalence]),
      steps,
      ...deployed(figures.tpr, figures.precision),
    ],
    layout: { xaxis: unitAxis("Recall"), yaxis: unitAxis("Precision") },
    legend: [key("dashed", "Guessing"), threshold != null && key("dot", `Threshold ${threshold}`)],
    caption: "How often a flag is right, as more positives are caught. Nearer the top right is better.",
  };
}

function calibrationChart({ pictures: { calibration: bins }, weighted }) {
  if (!bins.length) return { missing: "Some scores lie outside 0 to 1, so they are not read as probabilities." };
  // The bands of a rare event all lie near 0, and on axes up to 1 they would run together.
  const highest = Math.max(...bins.flatMap((bin) => [bin.predicted, bin.observed]));
  const top = Math.min(1.1 * highest, 1) || 1;
  const scaled = (title) => axis(title, { range: [-0.02 * top, 1.02 * top], nticks: 6 });
  const largest = Math.max(...bins.map((bin) => bin.weight));
  const points = line(
    bins.map((bin) => bin.predicted),
    bins.map((bin) => bin.observed),
    "accent",
    {
      mode: "lines+markers",
      cliponaxis: false,
      marker: {
        size: bins.map((bin) => 4 + 6 * Math.sqrt(bin.weight / largest)),
        opacity: 1,
        line: { color: colour("card") },
      },
      text: bins.map((bin) => (weighted ? `a weight of ${count(bin.weight)}` : some(bin.weight, "pair"))),
      hovertemplate: "Predicted %{x:.1%}, observed %{y:.1%}<br>in %{text}",
    },
  );
  return {
    traces: [guide([0, 1], [0, 1]), points],
    layout: { xaxis: scaled("Predicted probability"), yaxis: scaled("Share that were positive") },
    legend: key("dashed", "Perfect calibration"),
    caption: "One dot for each score band. Below the line, the scores promise more positives than came.",
  };
}

function histogramChart({ pictures: { histogram }, threshold }) {
  const { edges } = histogram;
  if (!edges.length) return { missing: "The window is empty." };
  const bins = edges.slice(1).map((upper, index) => [edges[index], upper]);
  const short = (value) => Number(value.toPrecision(4));
  const bars = (weights, shade, noun) => {
    const total = weights.reduce((sum, weight) => sum + weight) || 1;
    return {
      type: "bar",
      name: "",
      x: bins.map(([lower, upper]) => lower / 2 + upper / 2),
      y: weights.map((weight) => weight / total),
      width: bins.map(([lower, upper]) => upper - lower || 0.05),
      marker: { color: colour(shade), opacity: 0.6, line: { width: 0 } },
      customdata: bins.map((bin) => bin.map(short).join(" to ")),
      hovertemplate: `%{y:.1%} of ${noun}<br>score %{customdata}`,
    };
  };
  const cutOff = { type: "line", yref: "paper", x0: threshold, x1: threshold, y0: 0, y1: 1 };
  const alone = edges[0] === edges.at(-1) ? { range: [edges[0] - 0.5, edges[0] + 0.5] } : {};
  return {
    traces: [bars(histogram.negative, "accent", "negatives"), bars(histogram.positive, "second", "positives")],
    layout: {
      barmode: "overlay",
      xaxis: axis("Score", alone),
      yaxis: axis("Share of the class", { tickformat: ".0%" }),
      shapes: threshold == null ? [] : [{ ...cutOff, line: { color: colour("muted"), width: 1, dash: "4px,4px" } }],
    },
    legend: [
      key("accent.block", "Negatives"),
      key("second.block", "Positives"),
      threshold != null && key("dashed", `Threshold ${threshold}`),
    ],
    caption: "The less the two overlap, the better the model tells them apart.",
  };
}
