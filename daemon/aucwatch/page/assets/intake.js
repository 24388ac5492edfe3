// What became of the events: the welcome before there are any, the counts, the rejections and the notices.

function drawIntake(overview) {
  fill("notices", notices(overview));
  fill("welcome", !overview.streams.length && welcome(overview));
  const nothing = !overview.accepted && !overview.unscored && !sum(overview.rejected ?? {}) && !overview.rejections.length;
  fill("intake", !nothing && card("Events", counts(overview), rejections(overview)));
}

const NAMED = 5;
const sum = (byReason) => Object.values(byReason).reduce((total, value) => total + value, 0);
const andMore = (items) => items.length > NAMED && ` and ${count(items.length - NAMED)} more`;

function notices({ refusal, warnings, score_warnings: ofScores, nothing_joins: unjoined, unsegmented }) {
  const ofStreams = ({ text, streams }) => {
    const names = streams.slice(0, NAMED).map((row) => el("a", { href: linkTo(row) }, streamName(row)));
    return el("p.notice", listed(names), andMore(streams), ": ", text);
  };
  const all = [...ofScores.map(ofStreams), ...warnings.map((text) => el("p.notice", el("bdi", text)))];
  return [
    refusal && el("p.notice.bad", el("b", "Writes are refused, so new events are not taken in: "), refusal),
    unjoined && el("div.notice.bad", unjoined.text, unjoined.failures.slice(0, NAMED).map(unjoinedIds)),
    all.length > NAMED ? el("div.scrolling.many", { tabindex: 0 }, all) : all,
    unsegmented > 0 &&
      el("p.notice", "limits.segments has been reached, so some segment values count in their whole stream only."),
  ];
}

function unjoinedIds({ model, label_ids: labels, prediction_ids: predictions }) {
  // In quotes, so that a stray space shows.
  const ids = (found) => listed(found.map((id) => el("code", el("bdi", JSON.stringify(id)))));
  const whose = model == null ? "Labels that name no model" : ["Labels for ", el("b", el("bdi", model))];
  if (labels.length + predictions.length > 0)
    return el("div", whose, " have ids such as ", ids(labels), "; predictions have ", ids(predictions), ".");
  return el("div", whose, " find no prediction.");
}

function welcome({ curl, accepted }) {
  const title = el("h2", accepted ? "No streams yet" : "No events yet");
  if (!live) return el("section.card", title, el("p", "No event had a score."));
  return el(
    "section.card",
    title,
    el("p", "An event is a model's score with the outcome that followed. Send these, and their AUC shows here:"),
    el("pre", el("code", `${curl} '${urlOf("v1/events").replaceAll("'", "%27")}'`)),
    curl.includes("$TOKEN") &&
      note("First set ", el("code", "TOKEN"), " to a token that may write."),
    note(
      "If outcomes come later, send each score with an ",
      el("code", "id"),
      ", and then the label with the same one.",
    ),
    note("To see this page at work on simulated models, run ", el("code", "aucwatch demo"), "."),
  );
}

function counts(overview) {
  const byReason = (found) =>
    Object.entries(found)
      .map(([reason, n]) => `${count(n)} ${reason}`)
      .join(", ");
  const ifAny = (label, value, remark) => value > 0 && tile(label, count(value), remark);
  const refused = overview.refused_requests ?? {};
  const rejected = sum(overview.rejected);
  return el(
    "div.tiles",
    tile("Accepted", count(overview.accepted), `and ${some(overview.duplicates, "duplicate")}`),
    tile("Predictions waiting", count(overview.pending_predictions), "for a label, or to mature"),
    tile(
      "Labels waiting",
      count(overview.pending_labels),
      "for their prediction",
      overview.unmatched_labels > 0 && `; ${count(overview.unmatched_labels)} never found it`,
    ),
    tile("Rejected", count(rejected), byReason(overview.rejected), live && rejected > 0 && "; even if sent again since"),
    ifAny("Requests refused", sum(refused), `since the daemon started: ${byReason(refused)}`),
    ifAny("Labels corrected", overview.corrected, "each replaced an earlier one"),
    ifAny("Conflicting labels", overview.conflicting, "not applied; to correct a label, send it with replace"),
    ifAny("Late labels", overview.late, "came after a stated labels.wait, and do not count"),
    ifAny("Unscored", overview.unscored, "had ignored_score, and were left out"),
  );
}

function rejections({ rejections: latest }) {
  const columns = [
    latest.some((found) => found.time != null) && [
      "Time (UTC)",
      ({ time }) => (time == null ? DASH : moment(time)),
      "whole",
    ],
    ["Where", (found) => el("bdi", found.place)],
    ["Reason", (found) => el("code", found.reason), "whole"],
    ["Cause", (found) => el("bdi", found.message)],
  ];
  return (
    latest.length > 0 && [
      el("h3", live ? "Latest rejections of each kind" : "Some of the rejections"),
      el("div.scrolling", { tabindex: 0 }, table(columns.filter(Boolean), latest)),
    ]
  );
}
