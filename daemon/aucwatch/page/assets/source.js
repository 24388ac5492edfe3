// Where the data comes from, the daemon or this file, and what is chosen, which the address holds.

const given = JSON.parse(byId("given").textContent);
const live = !given.saved;

/** Relative to the page, so that it works under a proxy's prefix, with or without a closing slash. */
const urlOf = (path) => `${location.origin}${location.pathname.replace(/\/?$/, "/")}${path}`;

async function ask(path) {
  const reply = await fetch(urlOf(`-/page/${path}`), { cache: "no-store", signal: AbortSignal.timeout(30_000) });
  if (!reply.ok) throw Object.assign(new Error(`status ${reply.status}`), { status: reply.status });
  return reply.json();
}

const sameStream = (a, b) => a.model === b.model && a.version === b.version && a.segment === b.segment;

async function readOverview() {
  return live ? ask("overview") : given.saved.overview;
}

async function readDetail(choice) {
  if (live) return ask(`detail?${new URLSearchParams(choice)}`);
  const windows = given.saved.details.filter((detail) => sameStream(detail.stream, choice));
  return windows.find((detail) => detail.stream.window === choice.window) ?? windows[0] ?? null;
}

function chosen() {
  const found = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  return "model" in found ? { segment: "", ...found } : null;
}

/** The stream that the address means. With no version, that is the model as a whole, or else its worst version. */
function resolved(choice, streams) {
  if (!choice || (choice.version ?? ALL_VERSIONS) !== ALL_VERSIONS) return choice;
  const rows = streams.filter((row) => row.model === choice.model && row.segment === choice.segment);
  const row = rows.find(({ version }) => version === ALL_VERSIONS) ?? rows[0];
  return { ...choice, version: row?.version ?? "" };
}

const isAskKey = (name) => name.split(".")[0] === "ask";

/** A change to null takes its key out. */
const linkWith = (changes) =>
  `#${new URLSearchParams(Object.entries({ ...chosen(), ...changes }).filter(([, value]) => value != null))}`;

/** Another model has other fields, so a question does not go along to it. */
const linkTo = ({ model, version, segment }, more) =>
  linkWith({ ...(model !== chosen()?.model && noQuestion()), model, version, segment, ...more });

/** What is on show, whatever is being asked about it. */
const viewAddress = () => linkWith(noQuestion());

/** Links that act as one switch. Each option is [text, what it changes, whether it is on]. */
function switcher(label, options) {
  const links = options.map(([text, changes, on]) => el("a", { href: linkWith(changes), "aria-current": on }, text));
  return el("div.switcher", { role: "group", "aria-label": label }, links);
}
