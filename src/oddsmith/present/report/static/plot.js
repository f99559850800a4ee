// The explorer's charts, and the two lines that are dragged across the distributions.

const KEY_STEPS = { ArrowLeft: -1, ArrowDown: -1, ArrowRight: 1, ArrowUp: 1, PageDown: -25, PageUp: 25 };
const MARGINS = { left: 60, right: 7, top: 8, bottom: 44 };

/** Moves "stop" or "review" by hand. Neither passes the other. */
function moveLine(line, wanted) {
  const first = line === "stop" && state.review !== null ? state.review + 1 : 0;
  const last = line === "review" ? state.stop - 1 : explorer.texts.length - 1;
  change({ rule: "hand", [line]: Math.max(first, Math.min(last, wanted)) });
}

/** `steps` are to the right, which is towards more alarms if events score lower. */
function stepLine(line, event, steps) {
  if (steps === undefined || event.altKey || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  moveLine(line, state[line] + explorer.direction * steps * (event.shiftKey ? 10 : 1));
}

/** The place of the value that is nearest to `wanted`. */
function nearest(values, wanted) {
  const distances = values.map((value) => Math.abs(value - wanted));
  return distances.indexOf(Math.min(...distances));
}

class Plot {
  constructor() {
    this.area = byId("plot");
    this.sliders = { stop: byId("slider"), review: byId("review-slider") };
    this.curves = [];
    this.held = new Map();
    this.redraw = oncePerFrame(() => this.updateCharts());
    Object.assign(this.area.style, { left: `${MARGINS.left}px`, right: `${MARGINS.right}px` });
    this.listen();
    onState(() => {
      this.showSliders();
      this.redraw();
    });
  }

  async draw() {
    this.distributions = await draw(byId("distributions"), null, MARGINS);
    for (const element of all(".curves .chart")) this.curves.push(await draw(element, null, MARGINS));
    await this.updateCharts();
  }

  listen() {
    const { area } = this;
    area.addEventListener("pointerdown", (event) => {
      if (event.button) return;
      area.setPointerCapture(event.pointerId);
      this.grab(event);
      // A finger may be starting to scroll, so it moves the line only once it slides or lifts.
      if (event.pointerType !== "touch") this.follow(event);
    });
    area.addEventListener("pointermove", (event) => area.hasPointerCapture(event.pointerId) && this.follow(event));
    area.addEventListener("pointerup", (event) => event.pointerType === "touch" && this.follow(event));
    // A press would otherwise take the focus from the line that was grabbed.
    area.addEventListener("mousedown", (event) => event.preventDefault());
    for (const [line, slider] of Object.entries(this.sliders)) {
      slider.addEventListener("keydown", (event) => {
        stepLine(line, event, { ...KEY_STEPS, Home: -Infinity, End: Infinity }[event.key]);
      });
    }
  }

  /** How far along the axis a stop is, from 0 to 1. */
  shareOf(stop) {
    const [low, high] = explorer.domain;
    return (explorer.places[stop] - low) / (high - low);
  }

  /** Takes the line whose tag is under the pointer, or else the nearer one. */
  grab(event) {
    const { left, width } = this.area.getBoundingClientRect();
    const offset = (line) => event.clientX - left - width * this.shareOf(state[line]);
    const tagged = event.target.closest("[data-line]")?.dataset.line;
    const isReview = state.review !== null && explorer.direction * (offset("stop") + offset("review")) < 0;
    const line = tagged ?? (isReview ? "review" : "stop");
    this.grip = { line, stop: state[line], x: tagged ? event.clientX : null, offset: tagged ? offset(line) : 0 };
    this.sliders[line].focus({ preventScroll: true, focusVisible: false });
  }

  follow(event) {
    const { line, stop, x, offset } = this.grip;
    if (event.clientX === x && state[line] === stop) return;
    const { left, width } = this.area.getBoundingClientRect();
    const share = (event.clientX - offset - left) / width;
    const [low, high] = explorer.domain;
    // The report's own stop is one among many on its pixel, so it attracts the pointer.
    if (opening[line] !== null && Math.abs(this.shareOf(opening[line]) - share) * width < 2) moveLine(line, opening[line]);
    else if (share <= 0 || share >= 1) moveLine(line, explorer.direction * (share - 0.5) * Infinity);
    else moveLine(line, nearest(explorer.places, low + share * (high - low)));
  }

  showSliders() {
    const { tp, fp, fn, reviewed } = figuresOf(splitNamed(state.split));
    const last = explorer.texts.length - 1;
    const outcome = `${tp} caught, ${state.review === null ? "" : `${reviewed} to review, `}${fn} missed, ${fp} falsely flagged`;
    for (const [line, slider] of Object.entries(this.sliders)) {
      const stop = state[line] ?? state.stop;
      const values = { min: 0, max: last, now: explorer.direction > 0 ? stop : last - stop, text: `${titleOf(stop)}: ${outcome}` };
      for (const [name, value] of Object.entries(values)) slider.setAttribute(`aria-value${name}`, value);
      slider.style.setProperty("--share", this.shareOf(stop));
      setText(slider.querySelector("b"), titleOf(stop));
    }
  }

  /** Gives a view the rows that `make` gives, unless it holds those for the same `key` already. */
  supply(view, name, key, make) {
    if (this.held.get(view) === key) return;
    this.held.set(view, key);
    view.data(name, make());
  }

  async updateCharts() {
    const { distributions, curves } = this;
    if (!distributions) return;
    const { stop, review, split, prices, prevalence } = state;
    this.supply(distributions, "bars", split, () => structuredClone(splitNamed(split).bars));
    distributions.signal("cut", explorer.places[stop]).signal("review", explorer.places[review ?? stop]);
    for (const view of curves) {
      const isCost = view.container().id === "cost-curve";
      this.supply(view, "curves", JSON.stringify([prevalence, isCost && prices]), curveRows);
      view.signal("stop", stop).signal("review", review ?? -1);
      if (isCost) view.signal("cheapest", explorer.places[cheapestStop(state)] ?? null).signal("ceiling", costCeiling());
    }
    await Promise.all([distributions, ...curves].map((view) => view.runAsync()));
  }
}
