"use strict";

const root = document.documentElement;
const plots = [...document.querySelectorAll(".plot")];
// On paper a chart is laid out for this width, and then scaled to fit whatever the page has.
const printWidths = { full: 800, half: 388, third: 252 };
// In pixels: the width under which labels are shortened, and a heat map's cell holds no text.
const narrowChart = 480;
const narrowCell = 24;
// A finger that is dragged over a chart scrolls the page, until the chart has been zoomed.
const touch = matchMedia("(pointer: coarse)").matches;
const axes = ["xaxis", "yaxis"];

const variable = (name) => getComputedStyle(root).getPropertyValue(name).trim();

function theme() {
  const family = getComputedStyle(document.body).fontFamily;
  const [paper, ink] = [variable("--paper"), variable("--ink")];
  const axis = {
    automargin: true,
    gridcolor: variable("--track"),
    zeroline: false,
    ticks: "",
    ticklabelstandoff: 6,
    title: { font: { size: 12 }, standoff: 10 },
  };
  const layout = {
    font: { family, size: 12, color: variable("--soft") },
    margin: { l: 8, r: 14, t: 10, b: 8 },
    paper_bgcolor: paper,
    plot_bgcolor: paper,
    xaxis: axis,
    yaxis: axis,
    legend: { orientation: "h", x: 0, y: 1.01, yanchor: "bottom" },
    hoverlabel: { bgcolor: ink, bordercolor: ink, font: { family, size: 12, color: paper } },
    hovermode: "closest",
  };
  return { layout };
}

function withColours(key, value) {
  const colour = (text) => text.replace(/^var\((.+)\)$/, (_, name) => variable(name));
  if (key === "colorscale") return value.map(([place, text]) => [place, colour(text)]);
  return key.endsWith("color") ? colour(value) : value;
}

function fitWidth({ data, layout }, width) {
  for (const name of axes) {
    if (width < narrowChart && layout[name].narrowtext) {
      layout[name].ticktext = layout[name].narrowtext;
      // Labels on end share what the other axis's labels leave of the width.
      const room = name === "xaxis" ? (width - 170) / layout[name].ticktext.length : Infinity;
      layout[name].tickfont = { size: Math.max(Math.min(room, 10), 6) };
    }
  }
  if (width < narrowChart && layout.annotations?.length > 6) {
    for (const label of layout.annotations) label.font.size = 9;
  }
  for (const trace of data) {
    if (trace.texttemplate && width < narrowCell * trace.z[0].length) delete trace.texttemplate;
  }
}

const control = (plot, name) => plot.parentElement.querySelector(`[data-zoom="${name}"]`);

function draw(plot, width, height) {
  const figure = JSON.parse(plot.dataset.figure, withColours);
  fitWidth(figure, width);
  const layout = { ...figure.layout, template: theme(), width, height, dragmode: !touch && "zoom" };
  const options = { displayModeBar: false, showTips: false, showAxisRangeEntryBoxes: false };
  const drawn = Plotly.newPlot(plot, figure.data, layout, { ...options, doubleClick: "reset" });
  for (const layer of plot.querySelectorAll(".main-svg")) {
    layer.setAttribute("viewBox", `0 0 ${width} ${height}`);
  }
  plot.style.setProperty("--ratio", width / height);
  return drawn;
}

const heightOf = (plot) => parseInt(plot.style.getPropertyValue("--height"));
const reset = (plot) => draw(plot, plot.clientWidth, heightOf(plot));

// Scales each axis about its middle, and moves it by a share of its length.
function move(plot, scale, shifts = [0, 0]) {
  const changes = { dragmode: touch ? "pan" : "zoom" };
  axes.forEach((name, place) => {
    const [start, end] = plot.layout[name].range;
    const middle = start + (0.5 + shifts[place]) * (end - start);
    const half = (scale * (end - start)) / 2;
    changes[`${name}.range`] = [middle - half, middle + half];
  });
  Plotly.relayout(plot, changes);
}

const arrows = {
  ArrowLeft: [-0.2, 0],
  ArrowRight: [0.2, 0],
  ArrowDown: [0, -0.2],
  ArrowUp: [0, 0.2],
};
for (const plot of plots) {
  const buttons = control(plot, "in").parentElement;
  buttons.hidden = false;
  control(plot, "in").addEventListener("click", () => move(plot, 1 / 2));
  control(plot, "out").addEventListener("click", () => move(plot, 2));
  control(plot, "reset").addEventListener("click", () => reset(plot));
  buttons.addEventListener("keydown", (event) => {
    if (!(event.key in arrows) || event.altKey || event.metaKey) return;
    event.preventDefault();
    move(plot, 1, arrows[event.key]);
  });
}

async function drawForScreen(again = false) {
  for (const plot of plots) {
    if ("paper" in root.dataset) return;
    if (again || plot.layout?.width !== plot.clientWidth) await reset(plot);
  }
  document.body.dataset.drawn = plots.length;
}

let resizing;
addEventListener("resize", () => {
  clearTimeout(resizing);
  resizing = setTimeout(drawForScreen, 150);
});
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => drawForScreen(true));
addEventListener("beforeprint", () => {
  root.dataset.paper = "";
  for (const plot of plots) {
    draw(plot, printWidths[plot.parentElement.classList[1]], Math.round(0.9 * heightOf(plot)));
  }
});
addEventListener("afterprint", () => {
  delete root.dataset.paper;
  setTimeout(drawForScreen, 0, true);
});
drawForScreen();
