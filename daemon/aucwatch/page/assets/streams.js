// The list of streams, and the verdict on them all.

const LISTED = 100;
const RECENT_SECONDS = 600;

function drawStreams({ streams, stream_count: total }, choice) {
  const words = byId("filter").value.toLowerCase().split(/\s+/);
  const textOf = (row) => `${row.model} version ${row.version} ${row.segment}`.toLowerCase();
  const found = streams.filter((row) => words.every((word) => textOf(row).includes(word)));
  const isChosen = (row) => choice != null && sameStream(row, choice);
  const hasFocus = (row) => document.activeElement.matches(".stream") && document.activeElement.hash === linkTo(row);
  const shown = found.filter((row, index) => index < LISTED || hasFocus(row));
  // The list is one stop for Tab. The arrow keys move within it.
  const stop = shown.find(hasFocus) ?? shown.find(isChosen) ?? shown[0];
  const entry = (row) =>
    el(
      "a.stream",
      {
        href: linkTo(row),
        tabindex: row === stop ? 0 : -1,
        "aria-current": isChosen(row),
        "data-state": driftOf(row) < 0 && severity(row.firing),
      },
      el("span", streamName(row), stateBadges(row)),
      el("span.number", fixed(row.auc)),
      el("span.number.drift", signed(driftOf(row))),
      row.firing?.includes("early") &&
        el(
          "span.why",
          "Early labels show a drop in newer predictions",
          row.projected != null && `, to about ${fixed(row.projected, 2)}`,
        ),
    );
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

byId("streams").addEventListener("keydown", (event) => {
  const row = event.target.closest(".stream");
  if (!row) return;
  const { firstElementChild: Home, lastElementChild: End } = row.parentElement;
  const next = { ArrowDown: row.nextElementSibling, ArrowUp: row.previousElementSibling, Home, End }[event.key];
  if (!next) return;
  event.preventDefault();
  [row.tabIndex, next.tabIndex] = [-1, 0];
  next.focus();
});

// A click that counts no presses came from the keyboard.
byId("streams").addEventListener("click", ({ target, detail: presses }) => {
  if (!presses && target.closest(".stream")) setTimeout(() => byId("summary").focus());
});

function drawVerdict({ badges, incident_count: incidents, rejections, now }) {
  const rejecting = rejections.some((found) => !live || found.time > now - RECENT_SECONDS);
  const shown = ([kind, text, model]) =>
    model == null ? badge(kind, text) : el(`a.badge.${kind}`, { href: `#${new URLSearchParams({ model })}` }, text);
  fill(
    "verdict",
    badges.map(shown),
    !live && incidents > 0 && badge("plain", `${some(incidents, "incident")} in all`),
    rejecting && pointer("intake", live ? "Recent rejections" : "Rejections"),
  );
  const [kind, text] = badges[0] ?? [];
  if (live) document.title = `${kind === "bad" || kind === "warn" ? text : "Status"} · aucwatch`;
}
