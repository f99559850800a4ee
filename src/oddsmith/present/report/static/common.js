"use strict";
// What the report's scripts share. Users' text only ever enters the page through textContent.

const report = JSON.parse(document.getElementById("report-data").textContent);
const byId = (id) => document.getElementById(id);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];

const threeDigits = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 3 });
const wholeNumbers = new Intl.NumberFormat("en-US");
const twoDecimals = new Intl.NumberFormat("en-US", { minimumFractionDigits: 2, maximumFractionDigits: 2 });

/** A count or a cost. Weights and prices can make it fractional. */
function amount(value) {
  const whole = Math.round(value) + 0;
  return Math.abs(value - whole) < 1e-9 ? wholeNumbers.format(whole) : twoDecimals.format(value);
}

const counted = (count, noun) => `${amount(count)} ${noun}${count === 1 ? "" : "s"}`;

/** Never rounded to 0% or 100% unless it is. */
function percent(share) {
  if (share === null || Number.isNaN(share)) return "undefined";
  const gap = Math.min(share, 1 - share);
  if (gap > 0 && gap < 1e-8) return share < 0.5 ? "< 0.000001%" : "> 99.999999%";
  const decimals = gap <= 0 || gap >= 0.001 ? 1 : 1 - Math.floor(Math.log10(100 * gap));
  // Python rounds an exact half, such as 6.25, to the even digit, and the page must agree with the summary.
  const roundsDown = (100 * share * 2 ** (decimals + 1)) % 4 === 1;
  return `${(100 * share - (roundsDown ? 1e-12 : 0)).toFixed(decimals)}%`;
}

function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/** For each chart, a function that draws it again if its element's width has changed. */
const refits = [];
/** For each chart, a function that frees it, for a page that goes on to show others. */
const releases = [];

/**
 * Draws an element's chart at the element's width. `datasets` replace the definition's own.
 * With `margins` the plot keeps one size, where otherwise it would shrink to fit whatever is drawn.
 */
async function draw(element, datasets, margins) {
  const definition = report.charts[element.dataset.chart];
  if ("noLegend" in element.dataset) {
    const channels = definition.layer.flatMap((layer) => Object.values(layer.encoding));
    for (const channel of channels) channel.legend &&= null;
  }
  let width = element.clientWidth;
  const { view } = await vegaEmbed(
    element,
    {
      ...definition,
      datasets: datasets ?? definition.datasets,
      config: report.config,
      width,
      height: Number(element.dataset.height ?? definition.height) + (margins ? margins.top + margins.bottom : 0),
      autosize: { type: margins ? "none" : "fit-x", contains: "padding" },
      padding: margins ?? { left: 1, right: 4, top: 6, bottom: 2 },
      background: null,
    },
    // Level 1 logs only errors: Vega warns whenever a layer is empty, as some are at the ends of the range.
    { actions: false, renderer: "svg", defaultStyle: false, logLevel: 1 },
  );
  const refit = async () => {
    if (!element.clientWidth || element.clientWidth === width) return;
    width = element.clientWidth;
    await view.width(width).resize().runAsync();
  };
  refits.push(refit);
  // In the next frame, since drawing changes the size that is being observed.
  const observer = new ResizeObserver(oncePerFrame(refit));
  observer.observe(element);
  releases.push(() => observer.disconnect(), () => view.finalize());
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
