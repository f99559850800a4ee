// The profiler. `predict` is the model's own JavaScript export.
// A setting is a level, a number, a time in milliseconds, null if its field is empty, or NaN if it is unreadable.

/** As in the charts' definitions, a name that every object inherits gains a space. */
const forVega = (value) => (value in Object.prototype ? `${value} ` : value);

/** A rare event's probability keeps two digits. */
const chance = (share) => (share >= 0.001 && share < 0.01 ? `${(100 * share).toFixed(2)}%` : percent(share));

class Profiler {
  constructor(data) {
    this.predictors = data.predictors;
    this.labels = data.labels;
    this.drawnLabels = data.labels.filter((label) => label.colour);
    this.values = data.predictors.map((predictor) => predictor.start);
    this.views = new Map();
    this.moveCharts = oncePerFrame(() => this.updateCharts());
    data.predictors.forEach((_, place) => this.connect(place));
    onState(() => this.showPrediction());
  }

  async draw() {
    for (const place of this.predictors.keys()) {
      const element = byId(`profile-${place}`);
      if (element) this.views.set(place, await draw(element, this.tables(place, this.profile(place))));
    }
    await this.updateCharts();
  }

  connect(place) {
    const { levels, low, high, step, start } = this.predictors[place];
    const field = byId(`predictor-${place}`);
    const range = byId(`range-${place}`);
    for (const level of levels ?? []) field.add(new Option(level, level));
    this.write(place, start);
    // A date that is half typed fires no input event.
    for (const kind of ["input", "keyup"]) field.addEventListener(kind, () => this.set(place, this.read(place)));
    byId(`levels-${place}`)?.addEventListener("click", ({ target }) => {
      const level = target.closest("li")?.dataset.level;
      if (level !== undefined) this.choose(place, level);
    });
    if (!range) return;
    range.value = start;
    // A range's own steps would count from its lowest value, which needn't be round.
    const moveTo = (value) => {
      const stepped = Number((Math.round(value / step) * step).toPrecision(14));
      this.choose(place, Math.min(Math.max(stepped, low), high));
    };
    range.addEventListener("input", () => moveTo(range.valueAsNumber));
    range.addEventListener("keydown", (event) => {
      const direction = { ArrowLeft: -1, ArrowDown: -1, ArrowRight: 1, ArrowUp: 1 }[event.key];
      if (!direction) return;
      event.preventDefault();
      moveTo(range.valueAsNumber + direction * step);
    });
  }

  read(place) {
    const { levels, time } = this.predictors[place];
    const field = byId(`predictor-${place}`);
    if (levels) return levels[field.selectedIndex];
    if (field.validity.badInput) return NaN;
    const text = field.value.trim().replace("−", "-");
    if (text === "") return null;
    if (time) return Date.parse(text.includes("T") ? `${text}Z` : text);
    const isNumber = /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i.test(text) && Number.isFinite(Number(text));
    return isNumber ? Number(text) : NaN;
  }

  /** A setting as its field holds it. */
  text(place, value) {
    if (value === null) return "";
    if (!this.predictors[place].time) return String(value);
    return new Date(value).toISOString().slice(0, byId(`predictor-${place}`).type === "date" ? 10 : 16);
  }

  write(place, value) {
    byId(`predictor-${place}`).value = this.text(place, value);
  }

  choose(place, value) {
    this.write(place, value);
    this.set(place, value);
  }

  set(place, value) {
    if (Object.is(value, this.values[place])) return;
    this.values[place] = value;
    byId(`predictor-${place}`).setAttribute("aria-invalid", Number.isNaN(value));
    const range = byId(`range-${place}`);
    if (range && Number.isFinite(value)) range.value = value;
    this.showPrediction();
    this.moveCharts();
  }

  /** The prediction for the settings, with one of them changed if `varied` is its place. */
  score(varied, to) {
    const row = [];
    for (const [place, { name, time, levels, may_be_missing }] of this.predictors.entries()) {
      const value = place === varied ? to : this.values[place];
      if (Number.isNaN(value)) return { decision: null, probability: null };
      if (value === null || (may_be_missing && value === levels.at(-1))) row.push([name, null]);
      else row.push([name, time ? new Date(value) : value]);
    }
    return predict(Object.fromEntries(row));
  }

  probability(prediction, label) {
    return prediction[this.labels.length === 1 ? "probability" : `probability_${label.name}`] ?? null;
  }

  showPrediction() {
    const prediction = this.score();
    const show = (element, probability) => {
      setText(element, probability === null ? "none" : chance(probability));
      element.title = probability ?? "";
    };
    for (const element of all("[data-probability]")) {
      show(element, this.probability(prediction, this.labels[element.dataset.probability]));
    }
    if (this.labels.length > 1) show(byId("decided-probability"), prediction.probability);
    for (const element of all("#points")) setText(element, String(prediction.points ?? "none"));
    setText(byId("decision"), decisionOf(prediction) ?? "none");
    setText(byId("decided-at"), thresholdPhrase());
    setText(byId("problem"), this.problem(prediction));
  }

  /** Why there is no prediction, or what to know about it. */
  problem(prediction) {
    const unreadable = this.predictors[this.values.findIndex(Number.isNaN)];
    if (unreadable?.time) return `Not a date: finish or clear ${unreadable.name}.`;
    if (unreadable) return `Not a number: write ${unreadable.name} in plain digits, such as 1250 or 0.5.`;
    const unknown = this.predictors.filter(({ start }, place) => start === null && this.values[place] === null);
    if (prediction.problem && unknown.length) {
      return `Type a value for ${unknown.map(({ name }) => name).join(" and ")} to get a prediction.`;
    }
    const cautions = this.predictors.map(({ name, low, high, if_missing, range_name }, place) => {
      const value = this.values[place];
      if (value === null) return prediction.problem ? "" : if_missing;
      if (low === undefined || (value >= low && value <= high)) return "";
      const ends = [low, high].map((end) => this.text(place, end));
      return `${name} is outside ${range_name}, about ${ends.join(" to ")}.`;
    });
    return [prediction.problem && `No prediction: ${prediction.problem}.`, ...cautions].filter(Boolean).join(" ");
  }

  /** The drawn labels' probabilities at one value of a predictor. */
  point(place, value) {
    const prediction = this.score(place, value);
    return { value, probabilities: this.drawnLabels.map((label) => this.probability(prediction, label)) };
  }

  /** The points along a predictor. They include the level that is set, though it isn't a leading one. */
  profile(place) {
    const { grid, levels } = this.predictors[place];
    const now = this.values[place];
    const values = levels && grid.length && !grid.includes(now) ? [...grid, now] : grid;
    return values.map((value) => this.point(place, value));
  }

  tables(place, points) {
    const { low, high } = this.predictors[place];
    const now = this.values[place];
    const rowsOf = ({ value, probabilities }) =>
      probabilities.map((probability, index) => ({ value, probability, label: forVega(this.drawnLabels[index].name) }));
    const isOnScale = now !== null && now >= low && now <= high;
    const current = isOnScale ? [this.point(place, now)] : [];
    return { curve: points.flatMap(rowsOf), current: current.flatMap(rowsOf) };
  }

  /** One label's bars end at `top`. Those of several labels are stacked, and fill the width. */
  showLevels(place, points, top) {
    const tagged = (tag, text) => Object.assign(document.createElement(tag), { textContent: text });
    const isSingle = this.labels.length === 1;
    const items = points.map(({ value, probabilities }) => {
      const item = tagged("li", "");
      item.dataset.level = value;
      item.classList.toggle("chosen", value === this.values[place]);
      const bar = tagged("div", "");
      probabilities.forEach((probability, index) => {
        if (probability === null) return;
        const part = bar.appendChild(tagged("i", ""));
        part.style.background = this.drawnLabels[index].colour;
        part.style.width = `${(100 * probability) / (isSingle ? top : 1)}%`;
        part.title = `${this.drawnLabels[index].name}: ${chance(probability)}`;
      });
      const figure = isSingle && probabilities[0] !== null ? chance(probabilities[0]) : "";
      item.append(tagged("span", value), tagged("b", figure), bar);
      return item;
    });
    byId(`levels-${place}`).replaceChildren(...items);
  }

  /** All the charts share one scale, so that their slopes can be compared. It shrinks only for rare events. */
  async updateCharts() {
    const profiles = this.predictors.map((_, place) => this.profile(place));
    const probabilities = [...profiles.flat(), this.point()].flatMap((point) => point.probabilities);
    const highest = probabilities.reduce((most, probability) => Math.max(most, probability), 0);
    const power = 10 ** Math.floor(Math.log10(highest));
    const top = highest > 0 && highest <= 0.2 ? power * [1, 2, 5, 10].find((digit) => digit * power >= highest) : 1;
    const drawing = profiles.map((points, place) => {
      if (this.predictors[place].levels && points.length) return this.showLevels(place, points, top);
      const view = this.views.get(place);
      if (!view) return null;
      const { curve, current } = this.tables(place, points);
      if (view.signal("top") !== top) view.signal("top", top).resize();
      return view.data("curve", curve).data("current", current).runAsync();
    });
    await Promise.all(drawing);
  }
}
