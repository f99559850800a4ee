"use strict";
// What the report's scripts share. Users' text only ever enters the page through textContent.

const report = JSON.parse(document.getElementById("report-data").textContent);
const byId = (id) => document.getElementById(id);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];

const amounts = new Intl.NumberFormat("en-US", { maximumFractionDigits: 2 });
const threeDigits = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 3 });
const counted = (count, noun) => `${amounts.format(count)} ${noun}${count === 1 ? "" : "s"}`;

/** Never rounded to 0% or 100% unless it is. */
function percent(share) {
  if (share === null) return "undefined";
  const gap = Math.min(share, 1 - share);
  if (gap > 0 && gap < 1e-8) return share < 0.5 ? "< 0.000001%" : "> 99.999999%";
  const decimals = gap <= 0 || gap >= 0.001 ? 1 : 1 - Math.floor(Math.log10(100 * gap));
  return `${(100 * share).toFixed(decimals)}%`;
}

function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/** Draws an element's chart at the element's width. `datasets` replace the definition's own. */
async function draw(element, datasets) {
  const definition = report.charts[element.dataset.chart];
  if ("noLegend" in element.dataset) {
    const channels = definition.layer.flatMap((layer) => Object.values(layer.encoding));
    for (const channel of channels) channel.legend &&= null;
  }
  const axisYDiscrete = { ...report.config.axisYDiscrete, labelLimit: element.clientWidth / 2 };
  const { view } = await vegaEmbed(
    element,
    {
      ...definition,
      datasets: datasets ?? definition.datasets,
      config: { ...report.config, axisYDiscrete },
      width: element.clientWidth,
      height: Number(element.dataset.height ?? definition.height),
      autosize: { type: "fit-x", contains: "padding" },
      padding: { left: 1, right: 4, top: 6, bottom: 2 },
      background: null,
    },
    // Level 1 logs only errors: Vega warns whenever a layer is empty, as some are at the ends of the range.
    { actions: false, renderer: "svg", defaultStyle: false, logLevel: 1 },
  );
  let width = element.clientWidth;
  new ResizeObserver(async () => {
    if (!element.clientWidth || element.clientWidth === width) return;
    width = element.clientWidth;
    await view.width(width).resize().runAsync();
    element.dispatchEvent(new Event("redrawn"));
  }).observe(element);
  return view;
}

/** A function that asks for `work` to run in the next frame, however often it is called before then. */
function oncePerFrame(work) {
  let waiting = false;
  let running = Promise.resolve();
  return () => {
    if (waiting) return;
    waiting = true;
    requestAnimationFrame(() => {
      running = running.then(() => {
        waiting = false;
        return work();
      });
    });
  };
}
