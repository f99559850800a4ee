// The options that a beginner can pass over.

const SPLITS = [[null, "None: fit every row"], [[60, 20, 20], "60% fit, 20% choose, 20% test"], [[80, 10, 10], "80% fit, 10% choose, 10% test"], [[70, 30], "70% fit, 30% choose"]];
const GAPS = [["drop", "Leave the rows out"], ["indicator", "Keep the rows, flagged"], ["impute", "Impute the gaps"]];
const PENALTIES = [[null, "None"], ["firth", "Firth: for few events"], ["ridge", "Ridge: shrink every effect"], ["lasso", "Lasso: drop weak predictors"], ["elastic-net", "Elastic net: some of both"]];

const setOwn = (option) => (value) => edit((_, candidate) => (candidate[option] = value));
const summaryOf = (...parts) => parts.filter(Boolean).join(", ");

function columnMenu(key, value, choose, suits = () => true, first = [[null, "None"]]) {
  const columns = table.columns.filter((each) => each.column !== analysis.outcome && !["left out", "group"].includes(each.kind) && suits(each));
  return menu(key, [...first, ...named(columns.slice(0, 1000).map(({ column }) => column))], value, choose);
}

/** A column that is given a role among the rows stops being a predictor. */
function setRows(option) {
  return (value) =>
    edit((next) => {
      next.rows[option] = value;
      if (next.rows.split === null) next.models.forEach((each) => (each.confidence = null)); // A guarantee needs held-out rows.
      if (["weights", "split", "subject", "cluster"].includes(option)) next.models.forEach((each) => dropTerm(each, value));
    });
}

function moreOptions() {
  const forTables = table.images ? [] : [gapOptions(), shapeOptions(), dependenceOptions()];
  return [splitOptions(), forTables, methodOptions()];
}

function splitOptions() {
  const { split, subject, time, seed } = analysis.rows;
  const marking = table.columns.filter(({ levels }) => levels?.some(([name]) => /^train/i.test(name)));
  const hasShares = Array.isArray(split);
  return folded("Rows held out", hasShares ? split.join("/") : (split ?? "none"),
    field("Split", menu("split", [...SPLITS, ...marking.map(({ column }) => [column, `As ${column} says`])], split, setRows("split")),
      "Rows that the fit never sees give honest figures, and a guarantee needs them. To report odds ratios, fit every row."),
    hasShares && !table.images && field("Keep together the rows of each", columnMenu("subject", subject, setRows("subject"))),
    hasShares && !table.images && field("Put the past before the future, by", columnMenu("time", time, setRows("time"), isNumber)),
    hasShares && field("Seed", numberField("seed", seed, (number) => setRows("seed")(Math.round(number)), { least: 0, most: 1e9 })));
}

function gapOptions() {
  const { missing, terms } = model();
  const usual = terms.some(({ shape }) => shape === "curve" || shape === "bins") ? "indicator" : "drop";
  const words = { drop: "rows left out", indicator: "kept, flagged", impute: "imputed" };
  return table.columns.some((each) => each.missing) && folded("Gaps", words[missing ?? usual],
    field("Where a predictor is missing", menu("missing", GAPS, missing ?? usual, setOwn("missing")), "Flags suit prediction. To report odds ratios, impute."));
}

function reshapeAll(candidate, shape) {
  for (const term of candidate.terms) term.shape = columnNamed(term.column)?.kind === "group" ? "plain" : shape;
  candidate.points &&= shape === "bins";
  candidate.finds_pairs &&= shape === "curve";
  if (shape !== "plain" && candidate.missing === "impute") candidate.missing = null; // They learn what a gap means.
}

let pendingSide = null;

function shapeOptions() {
  const { terms, interactions, finds_pairs: findsPairs, points } = model();
  const names = terms.map(({ column }) => column);
  const shaped = (shape) => terms.filter((term) => term.shape === shape).length;
  function add(second) {
    const pair = [pendingSide, second];
    pendingSide = null;
    edit((_, candidate) => candidate.interactions.push(pair));
  }
  function start(first) {
    pendingSide = first;
    drawControls();
  }
  const remove = (number) => () => edit((_, candidate) => candidate.interactions.splice(number, 1));
  const first = names.includes(pendingSide) ? pendingSide : null;
  const set = summaryOf(shaped("curve") && counted(shaped("curve"), "curve"), shaped("bins") && "bins", interactions.length && counted(interactions.length, "pair"));
  return folded("Curves and interactions", set,
    element("div.setting", {}, element("span", {}, "Make all the ticked predictors"),
      element("div.row", {}, [["plain", "Lines"], ["curve", "Curves"], ["bins", "Bins"]].map(([shape, words]) => button(`all ${shape}`, words, () => edit((_, candidate) => reshapeAll(candidate, shape)))))),
    (points || shaped("bins") > 0) && tick("points", "Round to a scorecard of whole points", points, setOwn("points")),
    element("div.setting", {}, element("span", {}, "Let one's effect depend on another"),
      element("div.pair", {},
        menu("first side", [[null, "One…"], ...named(names)], first, start, { "aria-label": "An interaction's first predictor" }),
        menu("second side", [[null, "Another…"], ...named(names.filter((name) => name !== first))], null, add, { disabled: first === null, "aria-label": "Its second predictor" }))),
    interactions.map((pair, number) => element("div.titled", {}, element("span", {}, pair.join(" × ")), button(`remove pair ${number}`, "Remove", remove(number), "quiet"))),
    tick("pairs", "Look for interactions automatically", findsPairs, setOwn("finds_pairs")));
}

function dependenceOptions() {
  const { weights, weighting, strata, cluster } = analysis.rows;
  const { groups, sets } = model();
  const withRole = (set) => (column) =>
    edit((_, candidate) => {
      set(candidate, column);
      dropTerm(candidate, column);
    });
  const groupMenu = (group, number) =>
    field(number ? "And for each" : "A random effect for each",
      columnMenu(`group ${number}`, group, withRole((candidate, column) => candidate.groups.splice(number, 1, ...(column === null ? [] : [column])))),
      number === 0 && "A mixed model: each site or patient has its own baseline.");
  const set = summaryOf(weights && "weights", cluster && "clusters", groups.length && "mixed", sets && "matched");
  return folded("Weights and related rows", set,
    field("Weights", columnMenu("weights", weights, setRows("weights"), isNumber)),
    weights && field("They are", menu("weighting", [["frequency", "Counts of rows"], ["sampling", "A survey's sampling weights"]], weighting, setRows("weighting"))),
    weights && weighting === "sampling" && field("The survey's strata", columnMenu("strata", strata, setRows("strata"))),
    field("Clusters", columnMenu("cluster", cluster, setRows("cluster"), undefined, [[null, "Any identifier that repeats"], [false, "No clusters"]]), "Rows that belong together, such as a patient's visits."),
    [...groups, null].slice(0, 3).map(groupMenu),
    field("Matched sets", columnMenu("sets", sets, withRole((candidate, column) => dropRule(Object.assign(candidate, { sets: column })))), "Compares cases with their own controls."));
}

function methodOptions() {
  const { penalty, link, formula } = model();
  const [usualLink, ...links] = session.links;
  const typeFormula = (text) => setOwn("formula")(text || null);
  return folded("Penalty, link and formula", summaryOf(penalty, link, formula && "typed"),
    field("Penalty", menu("penalty", PENALTIES, penalty, setOwn("penalty")), "Its strength is chosen by cross-validation."),
    field("Link", menu("link", [[null, usualLink], ...named(links)], link, setOwn("link"))),
    field("Type the predictors as a formula", textField("formula", formula, typeFormula, { tag: "textarea", rows: 2, placeholder: "age * sex + ns(income, df=3)" })));
}
