// Drawing with Plotly. It reads markup in its labels, so it is given numbers and fixed words, never users' text.

const NARROWEST_PLOT = 150; // Plotly fails where the margins leave no room.

let plotlyLoading = null;

function loadPlotly() {
  if (window.Plotly) return Promise.resolve();
  plotlyLoading ??= new Promise((resolve, reject) => {
    const script = el("script", { src: urlOf("-/page/plotly.js") });
    script.onload = resolve;
    script.onerror = () => {
      plotlyLoading = null;
      reject(new Error("the chart library did not load"));
    };
    document.head.append(script);
  });
  return plotlyLoading;
}

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
const key = (look, ...text) => el("span.key", el(`i.${look}`), ...text);

function line(x, y, shade, more = {}, style = {}) {
  const hover = more.hovertemplate ? {} : { hoverinfo: "skip" };
  return { x, y, name: "", mode: "lines", line: { color: colour(shade), width: 2, ...style }, ...hover, ...more };
}

const guide = (x, y) => line(x, y, "muted", {}, { width: 1, dash: "4px,4px" });

function axis(title, more) {
  return {
    title: { text: title, standoff: 8, font: { size: 12 } },
    gridcolor: colour("grid"),
    ticklabelstandoff: 4,
    zeroline: false,
    automargin: true,
    ...more,
  };
}

/** For an axis of AUCs. */
function paddedRange(values, leastRoom) {
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const room = Math.max(0.1 * (high - low), leastRoom);
  return [Math.max(low - room, -0.005), Math.min(high + room, 1.005)];
}

const unitAxis = (title) => axis(title, { range: [-0.02, 1.02], dtick: 0.2 });

/** A chart is {traces, layout, legend, caption, onZoom}, or {missing} with the reason that there is none. */
function chart(id, drawing) {
  const { traces, layout, legend, caption, missing, onZoom } = drawing;
  const box = byId(id);
  if (!box.firstChild) box.append(el("div.legend"), el("div.plot"), el("div"));
  const [above, plot, below] = box.children;
  if (plot._dragging) return; // Drawing now would end the drag.
  // A zoom outlasts a refresh, but not the choice of another stream, window or range.
  if (box.zoom?.address !== viewAddress()) box.zoom = null;
  box.onZoom = onZoom;
  box.redraw = () => chart(id, drawing);
  fill(above, legend, box.zoom && el("button.reset", { "data-resets": id }, "Reset zoom"));
  fill(below, missing ? el("p.missing", missing) : caption && note(caption));
  plot.hidden = Boolean(missing);
  if (!window.Plotly || plot.clientWidth < NARROWEST_PLOT) return;
  const font = { family: getComputedStyle(box).fontFamily, size: 11, color: colour("muted") };
  const zoomed = (name) => ({
    ...layout[name],
    ...(box.zoom && { range: [...box.zoom[name]], autorange: false, dtick: undefined }),
  });
  const figure = {
    data: traces,
    layout: {
      font,
      width: plot.clientWidth,
      height: plot.clientHeight,
      margin: { l: 44, r: 8, t: 6, b: 36 },
      paper_bgcolor: "transparent",
      plot_bgcolor: "transparent",
      showlegend: false,
      dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom", // A finger must be able to scroll the page.
      hoverlabel: { bgcolor: colour("card"), bordercolor: colour("muted"), font: { ...font, color: colour("text") } },
      ...layout,
      xaxis: zoomed("xaxis"),
      yaxis: zoomed("yaxis"),
    },
    config: { displayModeBar: false, scrollZoom: false, doubleClick: false, showTips: false },
  };
  const drawn = JSON.stringify(figure);
  if (plot.drawn === drawn) return;
  // Plotly writes a zoom into the ranges that it is given, so it gets a copy.
  Plotly.react(plot, JSON.parse(drawn));
  if (!plot.drawn) followZoom(box, plot);
  plot.drawn = drawn;
}

function followZoom(box, plot) {
  plot.on("plotly_relayout", (changes) => {
    if (!Object.keys(changes).some((name) => name.includes("axis.range"))) return;
    box.zoom = { address: viewAddress(), xaxis: plot.layout.xaxis.range, yaxis: plot.layout.yaxis.range };
    box.onZoom?.(box.zoom.xaxis);
    setTimeout(box.redraw);
  });
  plot.on("plotly_doubleclick", () => setTimeout(resetZoom, 0, box));
}

function resetZoom(box) {
  box.zoom = null;
  box.redraw();
}

addEventListener("click", ({ target }) => target.dataset.resets && resetZoom(byId(target.dataset.resets)));
