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
    fixedrange: true,
    automargin: true,
    ...more,
  };
}

const unitAxis = (title) => axis(title, { range: [-0.02, 1.02], dtick: 0.2 });

/** A chart is {traces, layout, legend, caption}, or {missing} with the reason that there is none. */
function chart(id, { traces, layout, legend, caption, missing }) {
  const box = byId(id);
  if (!box.firstChild) box.append(el("div.legend"), el("div.plot"), el("div"));
  const [above, plot, below] = box.children;
  fill(above, legend);
  fill(below, missing ? el("p.missing", missing) : caption && note(caption));
  plot.hidden = Boolean(missing);
  if (!window.Plotly || plot.clientWidth < NARROWEST_PLOT) return;
  const font = { family: getComputedStyle(box).fontFamily, size: 11, color: colour("muted") };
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
      dragmode: false,
      hoverlabel: { bgcolor: colour("card"), bordercolor: colour("muted"), font: { ...font, color: colour("text") } },
      ...layout,
    },
    config: { displayModeBar: false },
  };
  const drawn = JSON.stringify(figure);
  if (plot.drawn !== drawn) Plotly.react(plot, figure);
  plot.drawn = drawn;
}
