// Building and updating elements. Text only ever becomes text nodes and attribute values, never markup.

const byId = (id) => document.getElementById(id);
const present = (children) => children.flat(Infinity).filter((child) => child != null && child !== false);

/** el("a.row.firing", {href}, child, ...). The attributes may be left out. */
function el(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const node = document.createElement(tag);
  if (classes.length) node.className = classes.join(" ");
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [key, value] of Object.entries(attributes)) {
    if (value != null && value !== false) node.setAttribute(key, value);
  }
  node.append(...present(children));
  return node;
}

/** Give an element new contents. It is patched in place, so that focus, selected text and scrolling survive. */
function fill(target, ...children) {
  const box = typeof target === "string" ? byId(target) : target;
  const focused = document.activeElement;
  const address = box.contains(focused) && focused.getAttribute("href");
  patchChildren(box, el("div", ...children));
  // Rows may have changed places, and the focus must go with its link.
  if (address && (!focused.isConnected || focused.getAttribute("href") !== address))
    [...box.querySelectorAll("a")].find((link) => link.getAttribute("href") === address)?.focus({ preventScroll: true });
}

function patchChildren(old, fresh) {
  const wanted = [...fresh.childNodes];
  while (old.childNodes.length > wanted.length) old.lastChild.remove();
  wanted.forEach((node, index) => {
    const there = old.childNodes[index];
    if (!there) old.append(node);
    else if (there.nodeName !== node.nodeName) there.replaceWith(node);
    else if (!there.isEqualNode(node)) patch(there, node);
  });
}

function patch(old, fresh) {
  if (old.nodeType === Node.TEXT_NODE) {
    old.data = fresh.data;
    return;
  }
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) old.setAttribute(name, value);
  patchChildren(old, fresh);
}

const card = (title, ...children) => el("section.card", el("h3", title), ...children);
const note = (...children) => el("p.note", ...children);
const badge = (kind, text) => el(`span.badge.${kind}`, text);
/** A warning near the top that leads to its details further down. */
const pointer = (id, text) => el("button.badge.warn", { "data-shows": id }, `${text} ↓`);
const tile = (label, value, ...remark) =>
  el("div.tile", el("div.label", label), el("b", value), el("small", ...remark));

/** Each column is [heading, cell of a row, class]. On a phone, each cell shows its heading beside it. */
function table(columns, rows) {
  const headings = columns.map(([heading, , kind]) => el("th", { class: kind }, heading));
  const cells = (row) =>
    columns.map(([heading, cell, kind]) =>
      el("td", { class: kind, "data-heading": typeof heading === "string" && heading }, cell(row)),
    );
  return el(
    "table",
    el("thead", el("tr", headings)),
    el(
      "tbody",
      rows.map((row) => el("tr", cells(row))),
    ),
  );
}
