// The list of streams, and the verdict on them all.

const LISTED = 100;
const RECENT_SECONDS = 600;

function drawStreams({ streams, stream_count: total }) {
  const words = byId("filter").value.toLowerCase().split(/\s+/);
  const textOf = (row) => `${row.model} version ${row.version} ${row.segment}`.toLowerCase();
  const found = streams.filter((row) => words.every((word) => textOf(row).includes(word)));
  const choice = chosen();
  const entry = (row) =>
    el(
      "a.stream",
      {
        href: linkTo(row),
        "aria-current": choice != null && sameStream(row, choice),
        "data-state": severity(row.firing),
      },
      el("span", streamName(row), stateBadges(row)),
      el("span.number", fixed(row.auc)),
      el("span.number.drift", signed(driftOf(row))),
    );
  const shown = found.slice(0, LISTED);
  fill(
    "streams",
    el("div.columns", el("span", "Stream"), el("span.number", "AUC"), el("span.number", "Drift")),
    el("div.list", shown.map(entry)),
    note(
      shown.length < total && `${count(shown.length)} of ${some(total, "stream")}. `,
      found.length > LISTED && "Filter to find the others. ",
      shown.length > 0 && "Figures are of each model's first window. Drift is the AUC minus its reference.",
    ),
  );
}

function drawVerdict({ streams, stream_count: total, episode_count: episodes, rejections, now }) {
  const rejecting = rejections.some((found) => !live || found.time > now - RECENT_SECONDS);
  const firing = streams.filter((row) => row.firing && !row.superseded);
  const kind = severity(firing.flatMap((row) => row.firing));
  const tense = live ? "" : " at the end";
  const watched = streams.some((row) => row.reference != null);
  const calm = watched ? badge("good", `Nothing firing${tense}`) : badge("plain", "No reference yet");
  fill(
    "verdict",
    total > 0 && (kind ? badge(kind, `${count(firing.length)} of ${some(total, "stream")} firing${tense}`) : calm),
    !live && episodes > 0 && badge("plain", `${some(episodes, "episode")} in all`),
    rejecting && pointer("intake", live ? "Recent rejections" : "Rejections"),
  );
  if (live) document.title = `${kind ? `${firing.length} firing` : "Status"} · aucwatch`;
}
