// The explorer's fields and buttons. Each asks for a change, and shows the state that results.

const GROUPED = /^[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$/;

/** "1,5" is one and a half. Where thousands can occur, "1,500" is read as the page writes them. */
function readNumber(text, { thousands = false, power = 0 } = {}) {
  const signed = text.trim().replace("\u2212", "-");
  const plain = thousands && GROUPED.test(signed) ? signed.replaceAll(",", "") : signed.replace(",", ".");
  const [, digits, exponent = 0] = /^([-+]?(?:\d+\.?\d*|\.\d+))(?:e([-+]?\d{1,3}))?$/i.exec(plain) ?? [];
  const number = Number(`${digits}e${Number(exponent) + power}`);
  return Math.abs(number) <= 1e300 ? number : NaN;
}

const readPercent = (text) => readNumber(text.replace(/%\s*$/, ""), { power: -2 });

/** The field that is being typed in keeps its text until the typing ends. */
let typingIn = null;

function showField(field, text) {
  if (field !== typingIn) field.value = text;
}

/** `read` gives the changes that a text asks for, or null if it is not `wanted`. They apply as it is typed. */
function connectField(field, remark, { read, write, wanted }) {
  let applied = null;
  field.addEventListener("input", () => {
    const changes = read(field.value);
    applied = field.value;
    typingIn = field;
    change(changes ?? {});
    typingIn = null;
    if (!changes) field.setAttribute("aria-invalid", "true");
  });
  field.addEventListener("change", () => {
    const text = field.value.trim();
    const changes = read(text);
    // Leaving the field must not undo whatever was done since the last key.
    change(changes && field.value !== applied ? changes : {});
    applied = null;
    if (!changes) setText(remark, `“${text}” is not ${wanted}, so ${write() || "none"} is used.`);
    else if (text.includes(",")) setText(remark, `${text} is read as ${write()}.`);
  });
  onState(() => {
    field.removeAttribute("aria-invalid");
    showField(field, write());
  });
}

function connectPrice(field) {
  const cell = field.dataset.price;
  connectField(field, byId("price-remark"), {
    wanted: "a number",
    write: () => String(state.prices[cell]),
    read(text) {
      const price = text.trim() ? readNumber(text, { thousands: true }) : 0;
      if (!(Math.abs(price) <= 1e100)) return null;
      return { prices: { ...state.prices, [cell]: price }, ...(explorer.candidates.length && { rule: "cost" }) };
    },
  });
}

function connectLimit(field) {
  const measure = field.dataset.limit;
  connectField(field, byId("remark"), {
    wanted: "a percentage from 0 to 100",
    write: () => hundredths(state.limits[measure]),
    read(text) {
      const limit = readPercent(text);
      return limit >= 0 && limit <= 1 ? { limits: { ...state.limits, [measure]: limit } } : null;
    },
  });
  onState(() => (field.closest("label").hidden = !RULES[state.rule]?.limits.includes(measure)));
}

function connectPrevalence(field) {
  connectField(field, byId("price-remark"), {
    wanted: "a percentage between 0 and 100",
    write: () => (state.prevalence === null ? "" : hundredths(state.prevalence)),
    read(text) {
      const prevalence = text.trim() ? readPercent(text) : null;
      return prevalence === null || (prevalence > 0 && prevalence < 1) ? { prevalence } : null;
    },
  });
}

/** "540 points", or a number that can't be a probability. Anything else gives NaN. */
function readPoints(text) {
  const [, digits, unit] = /^(.*?)(points?)?$/is.exec(text);
  const number = readNumber(digits, { thousands: true });
  return unit || number < 0 || number > 1 ? number : NaN;
}

/** The stop nearest to "0.3", "0,3", "30%", "logit -0.8", a rating or a card's points, and whether it is that very threshold. */
function readThreshold(text) {
  const { texts, thresholds, logits, is_probability: isProbability } = explorer;
  const [rating] = explorer.ratings.find(([, name]) => name.toLowerCase() === text.toLowerCase()) ?? [];
  const named = texts.findIndex((each, stop) => text === each || text === titleOf(stop) || rating === thresholds[stop]);
  if (named >= 0) return { stop: named, isExact: true };
  const points = explorer.points ? readPoints(text) : NaN;
  if (!Number.isNaN(points)) {
    const stop = nearest(explorer.points.map((each) => each ?? Infinity), Math.floor(points));
    return { stop, isExact: explorer.points[stop] === Math.floor(points) };
  }
  const [, logit, digits, inPercent] = /^(logit)?(.*?)(%)?$/is.exec(text);
  const number = readNumber(digits, { thousands: !isProbability, power: inPercent ? -2 : 0 });
  const values = logit ? logits : thresholds;
  if (!values || Number.isNaN(number) || (isProbability && !logit && (number < 0 || number > 1))) return null;
  const own = logit ? undefined : [opening.stop, opening.review].find((stop) => Number(titleOf(stop)) === number);
  const stop = own ?? nearest(values, number);
  return { stop, isExact: stop === own || values[stop] === number };
}

function connectLine(field, line) {
  field.addEventListener("keydown", (event) => {
    if (!["ArrowLeft", "ArrowRight"].includes(event.key)) stepLine(line, event, KEY_STEPS[event.key]);
  });
  field.addEventListener("change", () => {
    const text = field.value.trim();
    const found = readThreshold(text);
    let remark = `“${text}” is not ${explorer.wanted}.`;
    if (found) {
      moveLine(line, found.stop);
      remark = found.isExact ? "" : `${text} snapped to ${titleOf(found.stop)}, the nearest threshold with exact counts.`;
      if (state[line] !== found.stop) remark = `The two lines can't cross, so this one stopped at ${titleOf(state[line])}.`;
    } else change({});
    setText(byId("remark"), remark);
  });
  onState(() => showField(field, state[line] === null ? "" : titleOf(state[line])));
}

/** A new band starts at the report's own, or else where it holds half of the misses. */
function withBand() {
  const stop = Math.max(state.stop, 1);
  if (opening.review !== null && opening.review < stop) return { stop, review: opening.review };
  const { fn } = splitNamed(explorer.lead).columns;
  return { stop, review: fn.findLastIndex((misses, place) => place < stop && misses <= fn[stop] / 2) };
}

function connectControls() {
  const onChange = (element, changes) => element?.addEventListener("change", () => change(changes()));
  onState(() => {
    setText(byId("remark"), ruleRemark());
    setText(byId("price-remark"), "");
    setText(byId("copy"), "Copy");
    byId("rule").value = state.rule;
    byId("banded").checked = state.review !== null;
    for (const input of all("[name=split]")) input.checked = input.value === state.split;
    // Not `disabled`, which would drop the keyboard's focus.
    byId("reset").setAttribute("aria-disabled", JSON.stringify(state) === JSON.stringify(opening));
  });
  onChange(byId("rule"), () => ({ rule: byId("rule").value }));
  onChange(byId("banded"), () => ({ rule: "hand", ...(byId("banded").checked ? withBand() : { review: null }) }));
  for (const input of all("[name=split]")) onChange(input, () => ({ split: input.value }));
  connectLine(byId("typed"), "stop");
  connectLine(byId("typed-review"), "review");
  all("[data-limit]").forEach(connectLimit);
  all("[data-price]").forEach(connectPrice);
  all("#prevalence").forEach(connectPrevalence);
  byId("reset").addEventListener("click", () => change(opening));
  byId("cheapest").addEventListener("click", () => change({ rule: "cost" }));
  byId("copy").addEventListener("click", () => {
    getSelection().selectAllChildren(byId("command"));
    if (document.execCommand("copy")) setText(byId("copy"), "Copied");
  });
}
