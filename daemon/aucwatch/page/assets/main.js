// Read, draw, and do so again.

const REFRESH_MS = 2000;
const REST_PER_WAIT = 10; // A daemon that is slow to answer is asked less often.
const LONGEST_REST_MS = 15_000;

const shown = { overview: null, detail: null, choice: null };
let latestRound = 0;
let timer;

function draw() {
  const { overview, detail, choice } = shown;
  if (!overview) return;
  byId("main").hidden = !overview.streams.length;
  byId("main").classList.toggle("alone", overview.stream_count === 1 && Boolean(detail));
  drawVerdict(overview);
  drawIntake(overview);
  drawStreams(overview, choice);
  const onShow = (fire) => detail?.episodes.some((each) => JSON.stringify(each.fire) === JSON.stringify(fire));
  const elsewhere = overview.incidents.some(({ parts }) => !parts.every(({ fire }) => onShow(fire)));
  fill("all-episodes", elsewhere && incidentCard("Incidents in all streams", overview));
  if (overview.now != null) fill("freshness", `${live ? "Updated" : "As of"} ${moment(overview.now)} UTC`);
  if (choice && overview.streams.length) drawDetail(detail, choice, overview);
}

/** The first choice goes into the address, so that the view stays put when the order of the list changes. */
function chooseFirst({ streams }) {
  const first = streams.find((row) => row.firing || row.segment === "") ?? streams[0];
  if (first && !chosen()) history.replaceState(null, "", linkTo(first));
}

async function refresh() {
  clearTimeout(timer);
  const round = ++latestRound;
  const began = performance.now();
  let fresh, failure;
  try {
    const overview = await readOverview();
    chooseFirst(overview);
    const choice = resolved(chosen(), overview.streams);
    fresh = { overview, choice, detail: choice && (await readDetail(choice)) };
  } catch (error) {
    failure = error;
  }
  if (round !== latestRound) return;
  const rest = failure ? 0 : REST_PER_WAIT * (performance.now() - began);
  if (live) timer = setTimeout(() => document.hidden || refresh(), Math.min(Math.max(REFRESH_MS, rest), LONGEST_REST_MS));
  drawTrouble(failure);
  Object.assign(shown, fresh);
  draw();
  if (shown.detail && !window.Plotly) loadPlotly().then(draw, drawTrouble);
}

function drawTrouble(failure) {
  document.body.classList.toggle("stale", Boolean(failure));
  fill(
    "trouble",
    failure &&
      el(
        "p.notice.bad",
        el("b", failure.status ? "The daemon gives no figures" : "The daemon cannot be reached"),
        ` (${failure.message}). `,
        shown.overview && "What you see is out of date. ",
        "This page keeps trying.",
      ),
  );
}

addEventListener("hashchange", async () => {
  const wasAsking = Boolean(inquiry);
  await refresh();
  // The card lies under the timeline, so that both can be seen.
  if (inquiry) {
    if (!wasAsking || byId("ask").getBoundingClientRect().bottom < innerHeight / 3) byId("past").scrollIntoView();
    return;
  }
  const { top } = byId("summary").getBoundingClientRect();
  if (top < 0 || top > innerHeight / 2) byId("summary").scrollIntoView();
});
addEventListener("click", ({ target }) => byId(target.dataset.shows)?.scrollIntoView());
// A chart keeps the width that it was drawn at, so each is drawn again for the paper, and then for the screen.
for (const name of ["beforeprint", "afterprint"]) {
  addEventListener(name, () => {
    document.documentElement.classList.toggle("printing", name === "beforeprint");
    draw();
  });
}
addEventListener("resize", draw);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
document.addEventListener("visibilitychange", () => document.hidden || refresh());
byId("filter").addEventListener("input", () => drawStreams(shown.overview, shown.choice));
refresh();
