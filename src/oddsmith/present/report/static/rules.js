// The library's rules (decision/rules/), run over the stops that Python found able to win one.

const NOISE = 1e-12; // Figures that agree this closely are tied.

const highest = (measure) => ({ limits: [], text: () => `max ${measure}`, best: (given) => highestStop(given, measure) });
const limited = (measure, text) => ({
  limits: [measure],
  text: ({ limits }) => `${text} ${hundredths(limits[measure])}%`,
  best: (given) => stopWithin(given, measure),
});

/** Each rule's limits, its text as the library reads it, and its best stop, which is undefined if none will do. */
const RULES = {
  cost: { limits: [], text: costRule, best: cheapestStop },
  recall: limited("recall", "recall >="),
  fpr: limited("fpr", "fpr <="),
  precision: limited("precision", "precision >="),
  alarm_rate: limited("alarm_rate", "alarms <="),
  band: {
    limits: ["recall", "fpr"],
    text: (given) => `${RULES.recall.text(given)}, ${RULES.fpr.text(given)}`,
    best: (given) => stopWithin(given, "fpr"),
  },
  f1: highest("f1"),
  youden: highest("youden"),
  mcc: highest("mcc"),
  accuracy: highest("accuracy"),
};

/** The lines that a state's rule gives, or null if it gives none. */
function linesByRule(given) {
  const stop = RULES[given.rule]?.best(given);
  const review = given.rule === "band" ? stopWithin(given, "recall") : stop;
  if (stop === undefined || review === undefined) return null;
  return { stop, review: review < stop ? review : null };
}

function candidates({ prevalence }, stops = explorer.candidates) {
  const split = splitNamed(explorer.lead);
  return stops.map((stop) => ({ stop, ...countsAt(split, stop, prevalence) }));
}

/** The stop with the fewest of one error. Ties go to the fewest of the other. */
function fewest(eligible, error, other) {
  return eligible.sort((a, b) => a[error] - b[error] || a[other] - b[other])[0]?.stop;
}

function stopWithin(given, measure) {
  const bound = given.limits[measure];
  const stops = holdsWinner(given, measure) ? explorer.candidates : [...explorer.texts.keys()];
  if (measure === "recall") {
    const { unscored_events: unscored } = splitNamed(explorer.lead);
    const meets = ({ tp, fn }) => tp / (tp + fn + unscored) >= bound * (1 - NOISE);
    return fewest(candidates({ prevalence: null }, stops).filter(meets), "fp", "fn");
  }
  const sign = measure === "precision" ? 1 : -1;
  const meets = (counts) => sign * (MEASURES[measure](counts) - bound) >= -NOISE * bound;
  return fewest(candidates(given, stops).filter(meets), "fn", "fp");
}

function highestStop(given, measure) {
  const defined = candidates(given).filter((counts) => !Number.isNaN(MEASURES[measure](counts)));
  const most = Math.max(...defined.map(MEASURES[measure]));
  return fewest(defined.filter((counts) => MEASURES[measure](counts) >= most - NOISE), "fn", "fp");
}

function cheapestStop(given) {
  const { prices } = given;
  if (prices.fn <= prices.tp && prices.fp <= prices.tn) return undefined;
  const offered = candidates(given);
  const costs = offered.map((counts) => costOf(counts, prices));
  const least = Math.min(...costs);
  const cheapest = offered[costs.indexOf(least)];
  const size = CELLS.reduce((sum, cell) => sum + Math.abs(cheapest?.[cell] * prices[cell]), 0);
  return fewest(offered.filter((_, place) => costs[place] <= least + NOISE * size), "fn", "fp");
}

function costRule({ prices }) {
  const cells = ["fn", "fp", "tp", "tn"].filter((cell) => prices[cell] !== 0);
  return `cost ${cells.map((cell) => `${cell}=${prices[cell]}`).join(" ")}`;
}

/** What the reader must know about the state's rule: that nothing meets it, or how its result may differ. */
function ruleRemark() {
  const rule = RULES[state.rule];
  if (!rule) return "";
  const remarks = [];
  const { unscored_events: unscored } = splitNamed(explorer.lead);
  if (rule.limits.includes("recall") && unscored) {
    remarks.push(`The limit counts ${counted(unscored, "event")} without a score as missed.`);
  }
  if (!linesByRule(state)) {
    const why =
      state.rule === "cost"
        ? "At these prices no mistake is worse than the right answer"
        : `No threshold meets “${rule.text(state)}” on ${explorer.lead_rows}`;
    return [`${why}, so this is the report's threshold.`, ...remarks].join(" ");
  }
  if (state.rule === "band" && state.review === null) remarks.push("One threshold meets both limits, so nothing needs review.");
  if (explorer.lead_is_fitted) remarks.push("The model has seen these rows. On others, the rule would choose differently.");
  if (explorer.coverage === "none" || !rule.limits.every((measure) => holdsWinner(state, measure))) {
    remarks.push(`This is the best of the page's ${amount(explorer.texts.length)} thresholds. The library may find a better one nearby.`);
  }
  return remarks.join(" ");
}

/** With many rows, the page holds the winners of round limits only, at the opening prevalence. */
function holdsWinner({ limits, prevalence }, measure) {
  const { coverage, round_limits: round } = explorer;
  if (coverage !== "round") return coverage === "all";
  return round.includes(limits[measure]) && (["recall", "fpr"].includes(measure) || prevalence === opening.prevalence);
}
