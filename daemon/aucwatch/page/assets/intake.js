// What became of the events: the welcome before there are any, the counts, the rejections and the notices.

function drawIntake(overview) {
  fill("notices", notices(overview));
  fill("welcome", !overview.streams.length && welcome(overview));
  const rejected = Object.values(overview.rejected).reduce((sum, value) => sum + value, 0);
  const nothing = !overview.accepted && !rejected && !overview.rejections.length;
  fill("intake", !nothing && card("Events", counts(overview, rejected), rejections(overview)));
}

function notices({ refusal, scores_are_labels: labelled, unsegmented }) {
  const names = labelled
    .slice(0, 5)
    .map((row, index) => [index > 0 && ", ", el("a", { href: linkTo(row) }, streamName(row))]);
  return [
    refusal && el("p.notice.bad", el("b", "Writes are refused, so new events are not taken in: "), refusal),
    names.length > 0 &&
      el("p.notice", names, labelled.length > 5 && ` and ${labelled.length - 5} more`, ": ", given.scores_are_labels),
    unsegmented > 0 &&
      el("p.notice", "limits.segments has been reached, so some segment values count in their whole stream only."),
  ];
}

function welcome({ curl, accepted }) {
  const title = el("h2", accepted ? "No streams yet" : "No events yet");
  if (!live) return el("section.card", title, el("p", "No event had a score."));
  return el(
    "section.card",
    title,
    el("p", "An event is a model's score with the outcome that followed. Send one, and it shows here within seconds:"),
    el("pre", el("code", `${curl} '${urlOf("v1/events").replaceAll("'", "%27")}'`)),
    curl.includes("$TOKEN") &&
      note("First set ", el("code", "TOKEN"), " to the contents of ", el("code", "auth.token_file"), "."),
    note(
      "If outcomes come later, send each score with an ",
      el("code", "id"),
      ", and then the label with the same one.",
    ),
    note("To see this page at work on simulated models, run ", el("code", "aucwatch demo"), "."),
  );
}

function counts(overview, rejected) {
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
    tile(
      "Rejected",
      count(rejected),
      Object.entries(overview.rejected)
        .map(([reason, n]) => `${count(n)} ${reason}`)
        .join(", "),
    ),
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
      el("h3", live ? "Latest rejections" : "Some of the rejections"),
      el("div.scrolling", { tabindex: 0 }, table(columns.filter(Boolean), latest)),
    ]
  );
}
