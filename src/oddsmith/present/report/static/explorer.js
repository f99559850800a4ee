// The threshold explorer. Every count and rate is looked up by stop; only the cost is worked out here.

const CELLS = ["tp", "fp", "fn", "tn"];
const RATES = ["recall", "fpr", "precision", "accuracy"];
const KEY_STEPS = { ArrowLeft: -1, ArrowDown: -1, ArrowRight: 1, ArrowUp: 1, PageDown: -25, PageUp: 25 };

class Explorer {
  constructor(data) {
    this.data = data;
    this.stop = data.chosen;
    this.last = data.texts.length - 1;
    this.lead = data.splits.find((split) => split.name === data.lead);
    this.figures = data.splits.map((split) => all(`[data-split="${split.name}"] [data-figure]`));
    this.rows = data.rows.map((row) => this.addRow(row));
    this.curves = [];
    this.replaced = new Map();
    this.moveCharts = oncePerFrame(() => this.updateCharts());
    this.readPrices();
    this.listen();
    this.moveTo(this.stop);
  }

  async draw() {
    this.distributions = await draw(byId("distributions"));
    this.placeHandle();
    for (const element of all(".curves .chart")) {
      const view = await draw(element, { curves: this.curveRows() });
      this.curves.push(view);
      if (element.id === "cost-curve") this.costCurve = view;
    }
    this.moveCharts();
  }

  listen() {
    const slider = byId("slider");
    slider.addEventListener("pointerdown", (event) => {
      slider.setPointerCapture(event.pointerId);
      // A finger may be starting to scroll, so it moves the line only once it slides or lifts.
      if (event.pointerType !== "touch") this.follow(event);
    });
    slider.addEventListener("pointermove", (event) => slider.hasPointerCapture(event.pointerId) && this.follow(event));
    slider.addEventListener("pointerup", (event) => event.pointerType === "touch" && this.follow(event));
    slider.addEventListener("keydown", (event) => {
      this.step(event, { ...KEY_STEPS, Home: -Infinity, End: Infinity }[event.key]);
    });
    byId("typed").addEventListener("keydown", (event) => {
      if (!["ArrowLeft", "ArrowRight"].includes(event.key)) this.step(event, KEY_STEPS[event.key]);
    });
    byId("typed").addEventListener("change", (event) => this.snap(event.target.value.trim()));
    byId("reset").addEventListener("click", () => this.moveTo(this.data.chosen));
    byId("copy").addEventListener("click", () => {
      getSelection().selectAllChildren(byId("command"));
      if (document.execCommand("copy")) setText(byId("copy"), "Copied");
    });
    byId("distributions").addEventListener("redrawn", () => this.placeHandle());
    for (const input of all("[data-price]")) {
      input.addEventListener("input", () => {
        this.readPrices();
        this.replace(this.costCurve, "curves", this.curveRows());
        this.moveTo(this.stop);
      });
    }
    for (const input of all("[name=drawn]")) {
      const { bars } = this.data.splits.find((split) => split.name === input.value);
      input.addEventListener("change", () => this.replace(this.distributions, "bars", bars));
    }
  }

  step(event, steps) {
    if (steps === undefined || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    this.moveTo(Math.max(0, Math.min(this.last, this.stop + steps * (event.shiftKey ? 10 : 1))));
  }

  follow(event) {
    if (!this.distributions) return;
    const x = event.clientX - byId("slider").getBoundingClientRect().left;
    const scale = this.distributions.scale("x");
    const [low, high] = scale.domain();
    const place = scale.invert(x);
    // The chosen stop is one among many on its pixel, so it attracts the pointer.
    if (Math.abs(scale(this.data.places[this.data.chosen]) - x) < 2) this.moveTo(this.data.chosen);
    else this.moveTo(place <= low ? 0 : place >= high ? this.last : nearest(this.data.places, place));
  }

  /** Takes "0.3", "0,3", "30%" or "logit -0.8" to the nearest stop, and says so if that is not the same. */
  snap(text) {
    const { texts, thresholds, logits, printed, chosen, scale } = this.data;
    const [, logit, digits = "", hundredths] = /^(logit\s*)?([-+]?[\d.,]+(?:e[-+]?\d+)?)\s*(%)?$/i.exec(text) ?? [];
    const grouped = scale === "score" && /^[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$/.test(digits);
    const plain = digits.replaceAll(",", grouped ? "" : ".");
    const number = plain ? Number(hundredths ? `${plain}e-2` : plain) : NaN;
    const inRange = scale === "score" || logit || (number >= 0 && number <= Math.max(thresholds[this.last], 1));
    if (!Number.isFinite(number) || !inRange || (logit && !logits)) {
      this.moveTo(this.stop, `“${text}” is not ${scale === "score" ? "a number" : "a probability from 0 to 1"}.`);
      return;
    }
    const values = logit ? logits : thresholds;
    const stop = text === printed ? chosen : texts.includes(text) ? texts.indexOf(text) : nearest(values, number);
    const same = text === texts[stop] || values[stop] === number;
    this.moveTo(stop, same ? "" : `${text} snapped to ${texts[stop]}, the nearest threshold with exact counts.`);
  }

  readPrices() {
    this.prices = Object.fromEntries(all("[data-price]").map((input) => [input.dataset.price, input.valueAsNumber || 0]));
  }

  cost({ columns, weights }, stop) {
    return CELLS.reduce((total, cell) => total + columns[cell][stop] * weights[cell] * this.prices[cell], 0);
  }

  curveRows() {
    return this.data.splits.flatMap((split) =>
      this.data.places.map((place, stop) => {
        const row = { split: split.name, stop, place, cost: this.cost(split, stop) / split.n };
        for (const name of ["recall", "fpr", "precision", "alarm_rate", "lift"]) row[name] = split.columns[name][stop];
        return row;
      }),
    );
  }

  /** Text follows at once. The charts follow in the next frame. */
  moveTo(stop, remark = "") {
    this.stop = stop;
    const text = this.data.texts[stop];
    byId("typed").value = text;
    setText(byId("snapped"), remark);
    setText(byId("command"), this.command(text));
    setText(byId("copy"), "Copy");
    this.data.splits.forEach((split, place) => {
      const texts = this.textsOf(split, stop);
      for (const element of this.figures[place]) setText(element, texts[element.dataset.figure]);
    });
    moveLines(stop === this.data.chosen ? null : { text, threshold: this.data.thresholds[stop] });
    this.showStanding();
    this.showRows();
    const { tp, fp, fn } = this.textsOf(this.lead, stop);
    const values = { min: 0, max: this.last, now: stop, text: `${text}: ${tp} caught, ${fn} missed, ${fp} false alarms` };
    for (const [name, value] of Object.entries(values)) byId("slider").setAttribute(`aria-value${name}`, value);
    this.moveCharts();
  }

  textsOf(split, stop) {
    const at = (name) => split.columns[name][stop];
    const cost = this.cost(split, stop);
    const texts = {
      cost: amounts.format(cost),
      cost_per_row: split.n ? `${threeDigits.format(cost / split.n)} per row` : "",
      changed: amounts.format(at("changed")),
      direction: at("changed") ? (stop < this.data.chosen ? "now flagged" : "now cleared") : "rows",
    };
    for (const cell of CELLS) texts[cell] = amounts.format(at(cell));
    for (const rate of RATES) {
      const [lower, upper] = [at(`${rate}_lower`), at(`${rate}_upper`)];
      texts[rate] = percent(at(rate));
      texts[`${rate}_interval`] = lower === null ? "\u00a0" : `${percent(lower).replace("%", "")} to ${percent(upper)}`;
    }
    return texts;
  }

  command(text) {
    const threshold = text.includes(" ") ? `"${text}"` : text;
    if (this.data.use !== "decide") return this.data.use === "shell" ? `--at ${threshold}` : `scores.at(${threshold})`;
    const file = this.data.file ?? "MODEL.json";
    const quoted = (word) => (/^[\w.+-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);
    const named = (name) => quoted(name.startsWith("-") ? `./${name}` : name);
    const copy = `${file.replace(/\.json$/i, "")}-${text.replace(" ", "")}.json`;
    return `oddsmith decide ${named(file)} --rule ${threshold} --save ${named(copy)}`;
  }

  showStanding() {
    const { chosen, guaranteed, banded, printed } = this.data;
    const moved = this.stop !== chosen;
    let text = moved ? `Moved from ${printed}` : "The report's threshold";
    if (guaranteed) text = moved ? `Guarantee withdrawn: it holds only at ${printed}` : "The guarantee holds here";
    setText(byId("standing"), text + (moved && banded ? "; no review band" : ""));
    byId("standing").className = guaranteed ? (moved ? "withdrawn" : "held") : "";
    byId("reset").disabled = !moved;
  }

  addRow({ last, cells }) {
    const element = document.querySelector("#changing tbody").insertRow();
    for (const text of [last < this.data.chosen ? "Flagged" : "Cleared", ...cells]) element.insertCell().textContent = text;
    return { last, element };
  }

  showRows() {
    if (!this.rows.length) return;
    const [from, to] = [this.stop, this.data.chosen].sort((a, b) => a - b);
    for (const { last, element } of this.rows) element.hidden = last < from || last >= to;
    const listed = this.rows.filter(({ element }) => !element.hidden).length;
    const changed = this.lead.columns.changed[this.stop];
    const where = this.data.splits.length > 1 ? ` in ${this.lead.title.toLowerCase()}` : "";
    const sentence = `${counted(changed, "row")}${where} decided differently. Listed, nearest first: ${listed}.`;
    setText(byId("changing-count"), from === to ? "Move the threshold to see the rows whose decision changes." : sentence);
    document.querySelector("#changing .scroll").hidden = !listed;
  }

  replace(view, name, rows) {
    if (view) this.replaced.set(view, [name, rows]);
    this.moveCharts();
  }

  async updateCharts() {
    for (const [view, [name, rows]] of this.replaced) view.data(name, rows).resize();
    this.replaced.clear();
    this.distributions?.signal("cut", this.data.places[this.stop]);
    for (const view of this.curves) view.signal("stop", this.stop);
    await Promise.all([this.distributions, ...this.curves].map((view) => view?.runAsync()));
    this.placeHandle();
  }

  /** Lays the slider over the plot. Shares of the width keep it there when printing scales the chart. */
  placeHandle() {
    const view = this.distributions;
    if (!view) return;
    const whole = Number(byId("distributions").querySelector("svg").getAttribute("width"));
    const scale = view.scale("x");
    const width = scale.range()[1];
    byId("slider").style.left = `${(100 * (view.origin()[0] + view.padding().left)) / whole}%`;
    byId("slider").style.width = `${(100 * width) / whole}%`;
    byId("handle").style.left = `${(100 * scale(this.data.places[this.stop])) / width}%`;
    setText(byId("handle"), this.data.texts[this.stop]);
  }
}

/** The place of the value that is nearest to `wanted`. */
function nearest(values, wanted) {
  const distances = values.map((value) => Math.abs(value - wanted));
  return distances.indexOf(Math.min(...distances));
}
