// The profiler. `predict` is the model's own JavaScript export.

const DAY = 86_400_000;

/** As in the charts' definitions, a name that every object inherits gains a space. */
const forVega = (value) => (value in Object.prototype ? `${value} ` : value);

class Profiler {
  constructor(data) {
    this.data = data;
    this.values = data.predictors.map((predictor) => predictor.start);
    this.views = [];
    this.moveCharts = oncePerFrame(() => this.updateCharts());
    data.predictors.forEach((predictor, place) => this.connect(predictor, place));
    this.update();
  }

  async draw() {
    for (const element of all(".profile .chart")) {
      this.views.push(await draw(element, this.tables(this.views.length)));
    }
    await this.updateCharts();
  }

  connect(predictor, place) {
    const [input, range] = [byId(`predictor-${place}`), byId(`range-${place}`)];
    const write = (value) => {
      input.value = predictor.time ? new Date(value * DAY).toISOString().slice(0, 10) : value;
    };
    for (const level of predictor.levels ?? []) input.add(new Option(level, level));
    write(predictor.start);
    input.addEventListener("input", () => {
      const number = input.valueAsNumber / (predictor.time ? DAY : 1);
      this.values[place] = predictor.levels?.[input.selectedIndex] ?? (Number.isFinite(number) ? number : null);
      if (range && this.values[place] !== null) range.value = number;
      this.update();
    });
    if (!range) return;
    range.value = predictor.start;
    range.addEventListener("input", () => {
      write((this.values[place] = range.valueAsNumber));
      this.update();
    });
  }

  /** The prediction for the settings, with one of them changed if `varied` is its place. */
  score(varied, to) {
    const entries = this.data.predictors.map(({ name, time, levels, may_be_missing }, place) => {
      const value = place === varied ? to : this.values[place];
      if (value === null || (may_be_missing && levels && value === levels.at(-1))) return [name, null];
      return [name, time ? new Date(value * DAY) : value];
    });
    return predict(Object.fromEntries(entries));
  }

  probabilities(prediction) {
    return this.data.labels.map((label) => prediction[this.data.binary ? "probability" : `probability_${label}`]);
  }

  update() {
    const prediction = this.score();
    const elements = all("[data-probability]");
    this.probabilities(prediction).forEach((probability, place) => {
      setText(elements[place], probability === null ? "none" : percent(probability));
      elements[place].title = probability ?? "";
    });
    const { decision } = prediction;
    setText(byId("decision"), typeof decision === "boolean" ? (decision ? "True" : "False") : String(decision ?? "none"));
    setText(byId("problem"), prediction.problem ? `No prediction: ${prediction.problem}.` : this.caution());
    this.moveCharts();
  }

  caution() {
    for (const [place, { name, low, high, may_be_missing }] of this.data.predictors.entries()) {
      const value = this.values[place];
      if (value === null && !may_be_missing) return `${name} is missing, so its training mean is used.`;
      if (value !== null && (value < low || value > high)) return `${name} is outside the training range.`;
    }
    return "";
  }

  tables(place) {
    const { grid, levels, low, high } = this.data.predictors[place];
    const now = this.values[place];
    const rowsAt = (value) => {
      const probabilities = this.probabilities(this.score(place, value));
      return this.data.labels.map((label, index) => ({
        value: forVega(value),
        label: forVega(label),
        probability: probabilities[index],
      }));
    };
    const shown = levels && !grid.includes(now) ? [...grid.slice(0, -1), now] : grid;
    return { curve: shown.flatMap(rowsAt), current: now === null || now < low || now > high ? [] : rowsAt(now) };
  }

  /** All the charts share one scale, so that their slopes can be compared. It shrinks only for rare events. */
  async updateCharts() {
    const tables = this.views.map((_, place) => this.tables(place));
    const highest = tables.flatMap(({ curve }) => curve).reduce((most, row) => Math.max(most, row.probability), 0);
    const top = highest > 0 ? Math.min(10 ** Math.ceil(Math.log10(highest)), 1) : 1;
    await Promise.all(
      this.views.map((view, place) => {
        if (view.signal("top") !== top) view.signal("top", top).resize();
        return view.data("curve", tables[place].curve).data("current", tables[place].current).runAsync();
      }),
    );
  }
}
