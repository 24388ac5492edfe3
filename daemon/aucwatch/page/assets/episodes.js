// Drift episodes: when each began, how large it was, and which segments fell most.

const unitOf = (fire) => (fire.signal === "scores" ? "score" : "pair");
const when = (time, event, unit) => el("span.whole", time ? moment(seconds(time)) : `${unit} ${count(event)}`);

/** In time, or in events where times are missing or alike. */
function gap(from, to, unit) {
  const span = from.time && to.time ? seconds(to.time) - seconds(from.time) : 0;
  return span > 0 ? duration(span) : some(to.event - from.event, unit);
}

function began({ fire }) {
  const fired = when(fire.time, fire.event, unitOf(fire));
  if (fire.onset_event == null) return fired;
  const delay = gap({ time: fire.onset_time, event: fire.onset_event }, fire, unitOf(fire));
  return el("span", when(fire.onset_time, fire.onset_event, unitOf(fire)), el("small", `fired ${delay} later`));
}

function ended({ fire, clear }) {
  if (!clear) return badge(severity([fire.signal]), "still firing");
  return el("span", badge("good", "cleared"), el("small", `after ${gap(fire, clear, unitOf(fire))}`));
}

function size({ fire }) {
  if (fire.drop != null) return `AUC ${signed(-fire.drop)}`;
  return fire.psi == null ? DASH : el("abbr", { title: "Population stability index" }, `PSI ${fixed(fire.psi, 2)}`);
}

function fellMost({ fire }) {
  const fall = ({ segment, drop }) =>
    el("div", el("a", { href: linkTo({ ...fire, segment }) }, el("bdi", segment)), ` ${signed(-drop)}`);
  return fire.segments.length > 0 && el("div", fire.segments.slice(0, 3).map(fall));
}

function episodeCard(title, { episodes, episode_count: total }, withStream) {
  if (!episodes.length) return null;
  const columns = [
    withStream && ["Stream", ({ fire }) => el("a", { href: linkTo(fire) }, streamName(fire))],
    ["Signal", ({ fire }) => el("span", SIGNALS[fire.signal].title, el("small", fire.signal))],
    [episodes[0].fire.time ? "Began (UTC)" : "Began", began],
    ["Size at firing", size, "whole"],
    ["State", ended, "whole"],
    episodes.some(({ fire }) => fire.segments.length) && ["Fell most", fellMost],
  ];
  return card(
    [title, " ", el("span.amount", count(total))],
    el("div.scrolling", { tabindex: 0 }, table(columns.filter(Boolean), episodes)),
    total > episodes.length && note(`Showing ${episodes.length}: those still firing, then the latest.`),
  );
}
