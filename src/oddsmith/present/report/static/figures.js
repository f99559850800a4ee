// What a state does to a split's rows. Counts and their intervals are looked up by stop; the rest follows from them.

const CELLS = ["tp", "fp", "fn", "tn"];
const total = ({ tp, fp, fn, tn }) => tp + fp + fn + tn;
const MEASURES = {
  recall: ({ tp, fn }) => tp / (tp + fn),
  fpr: ({ fp, tn }) => fp / (fp + tn),
  precision: ({ tp, fp }) => tp / (tp + fp),
  accuracy: (counts) => (counts.tp + counts.tn) / total(counts),
  alarm_rate: (counts) => (counts.tp + counts.fp) / total(counts),
  f1: ({ tp, fp, fn }) => (2 * tp) / (2 * tp + fp + fn),
  youden: ({ tp, fp, fn, tn }) => tp / (tp + fn) - fp / (fp + tn),
  mcc: ({ tp, fp, fn, tn }) => (tp * tn - fp * fn) / Math.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn)),
};

const splitNamed = (name) => explorer.splits.find((split) => split.name === name);

/** With a `prevalence`, the counts are restated as if events were that share of as many rows. */
function countsAt({ columns }, stop, prevalence = null) {
  const [tp, fp, fn, tn] = CELLS.map((cell) => columns[cell][stop]);
  if (prevalence === null) return { tp, fp, fn, tn };
  const rows = tp + fp + fn + tn;
  const event = (prevalence * rows) / (tp + fn);
  const other = ((1 - prevalence) * rows) / (fp + tn);
  return { tp: tp * event, fp: fp * other, fn: fn * event, tn: tn * other };
}

const costOf = (counts, prices) => CELLS.reduce((sum, cell) => sum + counts[cell] * prices[cell], 0);

/** A rate's estimate, lower limit and upper limit, among the rows as they are. */
function estimateAt(split, stop, rate) {
  const limit = (end) => split.columns[`${rate}_${end}`][stop] ?? NaN;
  return [MEASURES[rate](countsAt(split, stop)), limit("lower"), limit("upper")];
}

/** Precision or accuracy at another prevalence. The limits are Zou and Donner's, as in the library. */
function restatedEstimate(split, stop, rate, prevalence) {
  const estimate = MEASURES[rate](countsAt(split, stop, prevalence));
  const tp = estimateAt(split, stop, "recall").map((share) => share * prevalence);
  const fp = estimateAt(split, stop, "fpr").map((share) => share * (1 - prevalence));
  if (rate === "precision") return [estimate, leastShare(tp, fp), 1 - leastShare(fp, tp)];
  const down = Math.hypot(tp[1] - tp[0], fp[2] - fp[0]);
  const up = Math.hypot(tp[2] - tp[0], fp[1] - fp[0]);
  return [estimate, estimate - down, estimate + up];
}

/** The lower limit of part / (part + rest). */
function leastShare(part, rest) {
  const low = part[1] * (2 * part[0] - part[1]);
  const high = rest[2] * (2 * rest[0] - rest[2]);
  const product = part[0] * rest[0];
  return low <= 0 ? 0 : low / (low + product + Math.sqrt(Math.max(product ** 2 - low * high, 0)));
}

/** The rows between a line and its opening place change decision. With two lines, those rows may overlap. */
function changedRows(split) {
  const alarms = (stop) => split.columns.tp[stop] + split.columns.fp[stop];
  const span = (from, to) => [alarms(from), alarms(to)].sort((a, b) => a - b);
  const first = span(opening.stop, state.stop);
  const second = span(opening.review ?? opening.stop, state.review ?? state.stop);
  const overlap = Math.max(Math.min(first[1], second[1]) - Math.max(first[0], second[0]), 0);
  return first[1] - first[0] + second[1] - second[0] - overlap;
}

/** A share that the user gave, as a number of percent with all its digits. */
const hundredths = (share) => String(Number((100 * share).toPrecision(12)));

/** Short enough for a phone's column, so large totals lose their cents. */
function costText(cost) {
  const size = Math.abs(cost);
  if (Number.isNaN(cost)) return "undefined";
  if (size >= 1e8) return new Intl.NumberFormat("en-US", { notation: "compact", maximumSignificantDigits: 6 }).format(cost);
  if (size < 1 && size > 1e-9) return threeDigits.format(cost);
  return amount(size < 1e5 ? cost : Math.round(cost));
}

/** The text for each of the page's `data-figure` names. */
function figuresOf(split) {
  const { stop, review, prices, prevalence } = state;
  const counts = countsAt(split, stop);
  const seen = countsAt(split, review ?? stop);
  const field = countsAt(split, stop, prevalence);
  const cost = costOf(field, prices);
  const reviewed = seen.tp - counts.tp + seen.fp - counts.fp;
  const changed = changedRows(split);
  let direction = changed === 1 ? "row" : "rows";
  if (changed && review === null && opening.review === null) direction = stop < opening.stop ? "now flagged" : "now cleared";
  const figures = {
    threshold: titleOf(stop),
    review: review === null ? "" : titleOf(review),
    prevalence: prevalence === null ? "" : `${hundredths(prevalence)}%`,
    tp: amount(counts.tp),
    fp: amount(counts.fp),
    fn: amount(seen.fn),
    tn: amount(seen.tn),
    alarms: amount(counts.tp + counts.fp),
    review_events: amount(seen.tp - counts.tp),
    review_others: amount(seen.fp - counts.fp),
    reviewed: amount(reviewed),
    reviewed_rows: counted(reviewed, "row"),
    load: percent(MEASURES.alarm_rate(countsAt(split, review ?? stop, prevalence)) - MEASURES.alarm_rate(field)),
    baseline: percent(Math.max(field.tp + field.fn, field.fp + field.tn) / total(field)),
    commoner: explorer.labels[Number(field.tp + field.fn > field.fp + field.tn)],
    cost: costText(cost),
    cost_per_row: Number.isFinite(cost / total(counts)) ? `${threeDigits.format(cost / total(counts))} per row` : "",
    changed: amount(changed),
    direction,
  };
  const estimates = {
    recall: estimateAt(split, stop, "recall"),
    fpr: estimateAt(split, stop, "fpr"),
    seen: estimateAt(split, review ?? stop, "recall"),
  };
  for (const rate of ["precision", "accuracy"]) {
    estimates[rate] = prevalence === null ? estimateAt(split, stop, rate) : restatedEstimate(split, stop, rate, prevalence);
  }
  for (const [name, [estimate, lower, upper]] of Object.entries(estimates)) {
    const isDefined = !Number.isNaN(estimate + lower + upper);
    figures[name] = percent(estimate);
    figures[`${name}_interval`] = isDefined ? `${percent(lower).replace("%", "")} to ${percent(upper)}` : "\u00a0";
  }
  return figures;
}

/**
 * The highest cost per row that is drawn. With rare events, flagging every row costs so much that the curve's dip
 * would be flat beside it. There is always room for the lines, and for the cheaper of flagging all and none.
 */
function costCeiling() {
  const { prices, prevalence, stop, review } = state;
  const ceilings = explorer.splits.map((split) => {
    const perRow = (place) => costOf(countsAt(split, place, prevalence), prices) / total(countsAt(split, place));
    const flagged = countsAt(split, 0, prevalence);
    // What no mistakes at all would cost.
    const floor = (flagged.tp * prices.tp + flagged.fp * prices.tn) / total(flagged);
    const trivial = Math.min(perRow(0), perRow(explorer.texts.length - 1));
    if (!(trivial > floor)) return Infinity;
    return floor + Math.max(4 * (trivial - floor), 1.5 * (perRow(stop) - floor), 1.5 * (perRow(review ?? stop) - floor));
  });
  const ceiling = Math.max(...ceilings);
  return Number.isFinite(ceiling) ? ceiling : null;
}

/** A row for each split and stop, for the four curves. */
function curveRows() {
  return explorer.splits.flatMap((split) =>
    explorer.places.map((place, stop) => {
      const counts = countsAt(split, stop, state.prevalence);
      const row = { split: split.name, stop, place, cost: costOf(counts, state.prices) / total(counts) };
      for (const name of ["recall", "fpr", "precision", "alarm_rate"]) row[name] = MEASURES[name](counts);
      row.lift = row.recall / row.alarm_rate;
      return row;
    }),
  );
}
