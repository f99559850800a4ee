// The page's one state. Everything that depends on the threshold is drawn from it.

const listeners = [];
let lines = null;

/** Calls `listener` now, and again after each change of the state. */
function onState(listener) {
  listeners.push(listener);
  listener();
}

function moveLines(moved) {
  lines = moved;
  for (const listener of listeners) listener();
}

/** The decision for one of `predict`'s results at the page's threshold, as text; null without a score. */
function decisionOf({ decision, probability }) {
  if (decision === null) return null;
  if (lines) return report.explorer.labels[Number(probability >= lines.threshold)];
  return typeof decision === "boolean" ? (decision ? "True" : "False") : String(decision);
}

/** As in "at a threshold of 0.3"; empty with more than two labels. */
function thresholdPhrase() {
  const text = lines?.text ?? report.explorer?.printed;
  return text ? `at a threshold of ${text}` : "";
}
