// Reads an answer as people type it, and compares it with the values that the library worked out.
// A verdict's state is "right", "wrong", "noted" (prose), or "unread", which doesn't count as a try.

const TWO_DECIMALS = 0.005 + 1e-9;
const DECISIONS = new Map([["yes", 1], ["alarm", 1], ["true", 1], ["no", 0], ["no alarm", 0], ["false", 0]]);
const ASK_FOR = {
  share: "Write a number, such as 0.25, 25% or 1/4.",
  count: "Write a whole number of samples.",
  decision: "Write 1 for an alarm, or 0 for none.",
};
const DECIMAL = String.raw`[+-]?(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?`;
const NUMBER = new RegExp(String.raw`^[=≈~]?\s*(${DECIMAL})\s*(?:/\s*(${DECIMAL})|(%))?$`);

// The values that the text could mean. A share of "80" is 80%, but may also be a count typed by mistake.
function readings(kind, text) {
  const plain = text.normalize("NFKC").trim().toLowerCase();
  if (kind === "decision" && DECISIONS.has(plain)) return [DECISIONS.get(plain)];
  const match = NUMBER.exec(plain.replaceAll(",", ".").replaceAll("−", "-").replace("⁄", "/"));
  if (!match) return [];
  const [, top, bottom, percent] = match;
  const value = top / (bottom ?? (percent ? 100 : 1));
  const isBare = !bottom && !percent;
  if (!Number.isFinite(value)) return [];
  if (kind === "share") return isBare && value > 1 ? [value, value / 100] : [value];
  const fits = kind === "count" ? Number.isInteger(value) && value >= 0 : value === 0 || value === 1;
  return fits && isBare ? [value] : [];
}

function agrees(kind, typed, value) {
  if (kind === "one" || kind === "many") return String(typed) === String(value);
  const tolerance = kind === "share" ? TWO_DECIMALS : 0;
  return value !== null && readings(kind, typed).some((reading) => Math.abs(reading - value) <= tolerance);
}

function isRight({ kind, answers, mistakes }, typed) {
  if (kind !== "share") return answers.some((answer) => agrees(kind, typed, answer));
  const [written, asPercent] = readings(kind, typed);
  // At a logit of -2.2, the formula's bottom is 10.03 and the answer is 10.0%: half the work mustn't pass for it.
  const isHalfway = ({ value }) => !Number.isInteger(value) && Math.abs(written - value) <= TWO_DECIMALS;
  if (asPercent !== undefined && mistakes.some(isHalfway)) return false;
  const share = asPercent ?? written;
  return share >= 0 && share <= 1 && Math.abs(share - answers[0]) <= TWO_DECIMALS;
}

// Of the slips that give this answer, the one that best explains the neighbouring answers, and then the whole sheet.
function likeliestMistake(blank, typed, sheet) {
  const support = ({ alongside }) =>
    Object.entries(alongside).reduce((sum, [id, value]) => {
      const text = sheet.get(id).typed;
      return text ? sum + (agrees("share", text, value) ? 1 : -1) : sum;
    }, 0);
  const explained = ({ reason }) =>
    [...sheet.values()].filter(
      (other) =>
        !isRight(other.blank, other.typed) &&
        fittingMistakes(other.blank, other.typed).some((mistake) => mistake.reason === reason),
    ).length;
  const likely = fittingMistakes(blank, typed).filter((mistake) => support(mistake) >= 0);
  return likely.sort((a, b) => support(b) - support(a) || explained(b) - explained(a))[0];
}

function fittingMistakes(blank, typed) {
  return blank.mistakes.filter((mistake) => agrees(blank.kind, typed, mistake.value));
}

function shareAdvice(blank, typed) {
  const values = readings("share", typed);
  const [answer] = blank.answers;
  if (values.some((value) => Math.abs(value - answer) < 0.01 || value === Number(answer.toFixed(1)))) {
    return "Close. Keep more digits as you work, then round to two decimals.";
  }
  return values.every((value) => value < 0 || value > 1) ? `The answer lies between 0 and 1. ${blank.hint}` : blank.hint;
}

function markProse(typed) {
  if (typed.trim().length < 15) return { state: "unread", reason: "Write at least one full sentence." };
  const reason = /\d/.test(typed)
    ? "Words aren't marked. Compare yours with the reasoning in the results."
    : "Words aren't marked, but yours give no numbers. Name the thresholds and their counts.";
  return { state: "noted", reason };
}

// `sheet` has every blank by its id, with what is typed in it.
function mark(blank, typed, sheet) {
  if (blank.kind === "prose") return markProse(typed);
  if (blank.kind in ASK_FOR && !readings(blank.kind, typed).length) return { state: "unread", reason: ASK_FOR[blank.kind] };
  if (isRight(blank, typed)) return { state: "right" };
  const advice = blank.kind === "share" ? shareAdvice(blank, typed) : blank.hint;
  return { state: "wrong", reason: likeliestMistake(blank, typed, sheet)?.reason ?? advice };
}
