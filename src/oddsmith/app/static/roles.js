// The outcome and the predictors.

const SHAPES = [["plain", "line"], ["curve", "curve"], ["bins", "bins"], ["log", "log"]];
const CAUTIONS = [["likely a leak", "likely leak"], ["separates", "separates"]];
const MOST_CODES = 30;
const FEW_LISTED = 12;
let isListInFull = false;

/** A first outcome also gets the usual plan for a table of its size, which the page then shows. */
function setOutcome(column) {
  if (column === analysis.outcome) return look({ step: "model" });
  const hasGaps = table.columns.some((each) => each.missing && each.column !== column);
  edit((next) => {
    if (next.outcome === null && table.rows >= FEWEST_TO_SPLIT) {
      next.rows.split = [60, 20, 20];
      if (hasGaps) next.models[0].missing = "indicator";
    }
    Object.assign(next, { outcome: column, event: columnNamed(column).event ?? null, order: null });
    for (const candidate of next.models) {
      dropTerm(candidate, column);
      dropRule(candidate);
    }
  }, { step: "model" });
}

function dropTerm(candidate, column) {
  candidate.terms = candidate.terms.filter((term) => term.column !== column);
  candidate.interactions = candidate.interactions.filter((pair) => !pair.includes(column));
}

function setEvent(event) {
  edit((next) => {
    next.event = event;
    next.models.forEach(dropRule);
  });
}

function outcomeControls() {
  const labels = outcomeLabels();
  const outcomes = named(possibleOutcomes().map(({ column }) => column));
  const unset = (value) => (value === null ? [[null, "Pick one…"]] : []);
  const outcome = field("Outcome", menu("outcome", [...unset(analysis.outcome), ...outcomes], analysis.outcome, setOutcome));
  const events = labels.length === 2 ? unset(analysis.event) : [[null, "None: predict each label"]];
  const event = labels.length > 1 && !analysis.order && field("Event", menu("event", [...events, ...named(labels)], analysis.event, setEvent));
  return element("div.group", {}, element(labels.length === 2 ? "div.pair" : "div.stack", {}, outcome, event), labels.length > 2 && analysis.event === null && !table.images && orderControls(labels));
}

function orderControls(labels) {
  const { order } = analysis;
  const raise = (number) => () => edit((next) => next.order.splice(number - 1, 2, order[number], order[number - 1]));
  const item = (label, number) => element("li", {}, element("span", {}, label), number > 0 && button(`earlier ${label}`, "↑", raise(number), "quiet", { "aria-label": `Move ${label} earlier` }));
  return [
    tick("ordered", "The labels have an order", order !== null, (isOrdered) => edit((next) => (next.order = isOrdered ? labels : null))),
    order && [hint("From lowest to highest:"), element("ol.order", {}, order.map(item))],
  ];
}

/** The columns without another role, strongest first, each with any reason to beware of it. */
function possiblePredictors() {
  const { weights, strata, cluster, split, subject, time } = analysis.rows;
  const taken = [analysis.outcome, weights, strata, cluster, split, subject, time, ...model().groups, model().sets];
  const ranks = new Map((ranking?.terms ?? []).map((each) => [each.term, each]));
  const ticked = new Set(model().terms.map(({ column }) => column));
  const columns = table.columns.filter(({ column, kind }) => ticked.has(column) || (!taken.includes(column) && kind !== "left out"));
  const judged = columns.map((each) => {
    const { entropy_r2: strength = null, problem: fault = null } = ranks.get(each.column) ?? {};
    let caution = CAUTIONS.find(([start]) => fault?.startsWith(start))?.[1] ?? fault;
    if (isIdentifier(each)) caution = "identifier";
    if (each.buttons.length) caution = "has a question";
    return { ...each, strength, caution, why: fault ?? each.note };
  });
  // A newer file may lack a column that is ticked, which must stay listed so that it can be unticked.
  const absent = [...ticked].filter((column) => !columnNamed(column)).map((column) => ({ column, strength: null, caution: "not in the table" }));
  return [...absent, ...judged.sort((one, other) => (other.strength ?? -1) - (one.strength ?? -1))];
}

const soundPredictors = () => possiblePredictors().filter(({ caution }) => !caution);

/** Terms stay in the table's order, so that the same ticks give the same formula. */
function addTerms(columns) {
  const order = new Map(table.columns.map(({ column }, number) => [column, number]));
  edit((_, candidate) => {
    const ticked = new Set(candidate.terms.map(({ column }) => column));
    candidate.terms.push(...columns.filter((column) => !ticked.has(column)).map((column) => ({ column, shape: "plain" })));
    candidate.terms.sort((one, other) => order.get(one.column) - order.get(other.column));
  });
}

const addSoundTerms = () => addTerms(soundPredictors().map(({ column }) => column));

function predictorControls() {
  if (model().formula) {
    return element("div.group", {}, element("h2", {}, "Predictors"), hint("They come from the formula that you typed."), button("ticks", "Go back to ticking", () => edit((_, candidate) => (candidate.formula = null))));
  }
  const every = possiblePredictors();
  const listed = matching(every, "predictors");
  // A long list is cut short, so that the options under it stay within reach.
  const shown = listed.slice(0, isListInFull || listed.length <= FEW_LISTED + 3 ? MOST_LISTED : FEW_LISTED);
  const hidden = new Set(listed.slice(shown.length).map(({ column }) => column));
  const ticked = model().terms.filter(({ column }) => hidden.has(column)).length;
  function toggle() {
    isListInFull = !isListInFull;
    drawControls();
  }
  const others = `Show the other ${whole.format(hidden.size)}${ticked ? ` (${whole.format(ticked)} ticked)` : ""}`;
  const strongest = Math.max(...every.filter(({ caution }) => !caution).map(({ strength }) => strength ?? 0), 1e-9);
  const clear = () => edit((_, candidate) => Object.assign(candidate, { terms: [], interactions: [] }));
  return element("div.group", {},
    element("div.titled", {}, element("h2", {}, "Predictors"), button("all", "All", addSoundTerms, "quiet", { disabled: !ranking, title: "All but identifiers and likely leaks" }), button("none", "None", clear, "quiet")),
    hint(ranking ? (ranking.terms.length ? "Ranked by how much each tells alone." : "They couldn't be ranked.") : "Ranking them…"),
    every.length >= FEWEST_SEARCHED && filterField("predictors"),
    element("ul.predictors", {}, shown.map((each) => predictorItem(each, strongest))),
    listed.length > FEW_LISTED + 3 && button("more predictors", isListInFull ? "Show fewer" : others, toggle, "quiet", { "aria-expanded": isListInFull }),
    isListInFull && hidden.size > 0 && hint(`The first ${MOST_LISTED} of ${whole.format(listed.length)}. Search for the others.`));
}

function predictorItem(each, strongest) {
  const { column, strength, caution, why } = each;
  const term = model().terms.find((one) => one.column === column);
  const choose = (isTicked) => (isTicked ? addTerms([column]) : edit((_, candidate) => dropTerm(candidate, column)));
  const isCoded = each.kind === "number" && isCategory(each);
  const mayBeCoded = isCoded || (each.kind === "number" && each.distinct <= MOST_CODES);
  function reshape(shape) {
    edit((next, candidate) => {
      if (mayBeCoded && isCoded !== (shape === "category")) setCategory(next, column, !isCoded);
      candidate.terms.find((one) => one.column === column).shape = shape === "category" ? "plain" : shape;
    });
  }
  let shapes = term && term.shape !== "plain" ? [["plain", "levels"], ["curve", "shrunk"], ["bins", "bins"]] : [];
  if ((isNumber(each) || isCoded) && each.distinct > 2) shapes = [...SHAPES, ...(mayBeCoded ? [["category", "levels"]] : [])];
  const shape = isCoded && term?.shape === "plain" ? "category" : term?.shape;
  const title = strength === null ? null : `Alone, in the training rows, its entropy R² is ${strength.toFixed(3)}`;
  return element("li", { title: column },
    tick(`predictor ${column}`, column, Boolean(term), choose),
    term && shapes.length > 0 && menu(`shape ${column}`, shapes, shape, reshape, { className: "shape", "aria-label": `How ${column} enters the model` }),
    caution
      ? element("span.badge.caution", { title: why }, caution)
      : element("span.strength", { title, role: title && "img", "aria-label": title }, element("i", { style: `width: ${Math.min(100, (100 * Math.max(strength, 0)) / strongest)}%` })));
}
