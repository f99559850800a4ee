// The page's one state. Controls only ask for a change; all that shows is then drawn from the whole state.
//
//   stop, review  The threshold, and the start of the review band or null, as places among the stops.
//                 Stops run from flagging every row to flagging none.
//   rule, limits  What placed them: "own" for the report's choice, "hand", or one of RULES with its limits.
//   split         The rows whose scores are drawn.
//   prices        What one row in each cell costs.
//   prevalence    The share of events where the threshold is used, or null for that of the rows.

const { explorer } = report;
const opening = explorer?.opening;
const listeners = [];
let state = opening;

/** Calls `listener` now, and again after each change of the state. */
function onState(listener) {
  listeners.push(listener);
  listener();
}

function change(changes) {
  const next = { ...state, ...changes };
  if (next.rule === "hand" && hasOwnLines(next)) next.rule = "own";
  if (next.rule !== "hand") Object.assign(next, linesByRule(next) ?? ownLines());
  state = next;
  // The answer above may grow or shrink, and the control in use must not move from under the pointer.
  const anchor = document.activeElement?.closest("#threshold .prices, #threshold .use, #plot") ?? byId("threshold");
  const { top } = anchor.getBoundingClientRect();
  for (const listener of listeners) listener();
  const shift = anchor.getBoundingClientRect().top - top;
  if (shift) scrollBy(0, shift);
}

const ownLines = () => ({ stop: opening.stop, review: opening.review });
const hasOwnLines = ({ stop, review }) => stop === opening.stop && review === opening.review;

/** A guarantee is for the lines that the library chose. One on precision is also for the rows' own event rate. */
function isGuaranteed() {
  const { guaranteed } = explorer;
  return guaranteed !== null && hasOwnLines(state) && (guaranteed !== "precision" || state.prevalence === null);
}

/** A stop as it is shown. The report's own lines keep the few digits that the summary gives them. */
const titleOf = (stop) => explorer.titles[stop] ?? explorer.texts[stop];

function linesText({ stop, review }) {
  const onset = explorer.direction > 0 ? "from" : "up to";
  return titleOf(stop) + (review === null ? "" : `, with review ${onset} ${titleOf(review)}`);
}

/** The decision for one of `predict`'s results at the page's lines, as text; null without a score. */
function decisionOf({ decision, log_odds: logOdds }) {
  if (decision === null) return null;
  if (!state || hasOwnLines(state)) {
    return typeof decision === "boolean" ? (decision ? "True" : "False") : String(decision);
  }
  // As in the library, this goes by the log-odds, which still differ where probabilities have rounded to 1.
  const reaches = (stop) => logOdds >= explorer.cuts[stop];
  const [other, event, review] = explorer.decisions;
  if (reaches(state.stop)) return event;
  return state.review !== null && reaches(state.review) ? review : other;
}

/** As in "at a threshold of 0.3"; empty with more than two labels. */
function thresholdPhrase() {
  const lines = state ? linesText(state) : report.lines;
  return lines ? `at a threshold of ${lines}` : "";
}
