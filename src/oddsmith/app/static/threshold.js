// The third step: the rule that places the threshold. The library applies it, so the choice is the model's.

const BALANCES = [["max f1", "F1"], ["max youden", "Youden's J"], ["max mcc", "Matthews correlation"], ["max accuracy", "Accuracy"]];
const PRICES = [["fn", "A miss"], ["fp", "A false alarm"], ["tp", "A catch"], ["tn", "A row cleared"]];

const inPercent = (share) => (share === null ? null : Number((100 * share).toPrecision(12)));
const asShare = (percent) => (percent === null ? null : Number(`${percent}e-2`));
const mayBeGuaranteed = (rule) => /^(recall|fpr|precision) /.test(rule ?? "");
const setRule = (rule) => edit((_, candidate) => Object.assign(candidate, { rule, confidence: mayBeGuaranteed(rule) ? candidate.confidence : null }));

function thresholdScreen() {
  if (!table) return {};
  return {
    side: analysis.event === null ? costControls() : ruleControls(),
    top: modelTabs(testRows(), button("next", "Use the model →", () => look({ step: "use" }), "primary")),
  };
}

function ruleControls() {
  const rule = model().rule ?? "";
  const { event } = analysis;
  const way = (key, title, isChosen, usual, ...details) =>
    element(isChosen ? "div.way.chosen" : "div.way", {}, tick(`rule ${key}`, title, isChosen, () => setRule(usual), "radio", "way"), isChosen && element("div", {}, details));
  function limit(measure, sign, usual, title, before, after) {
    const [, bound] = new RegExp(`^${measure} ${sign} ([\\d.e-]+)%$`).exec(rule) ?? [];
    const set = (percent) => setRule(`${measure} ${sign} ${percent}%`);
    const figure = numberField("limit", bound, set, { least: 0, most: 100 });
    return way(measure, title, bound !== undefined, `${measure} ${sign} ${usual}%`, element("label.sentence", {}, before, figure, `% ${after}`), mayBeGuaranteed(rule) && guarantee());
  }
  const isByHand = !/^(recall|fpr|precision|alarms|cost|max)/.test(rule);
  return [
    element("div.group", { role: "radiogroup", "aria-label": "The rule" },
      element("h2", {}, "Where should the line go?"),
      hint("A lower threshold catches more, and raises more false alarms."),
      limit("recall", ">=", 90, "Catch enough of them", "Catch at least", `of the rows labelled ${event}.`),
      limit("fpr", "<=", 5, "Limit the false alarms", "Flag at most", `of the rows that aren't ${event}.`),
      limit("precision", ">=", 80, "Make alarms trustworthy", "At least", "of the alarms are right."),
      limit("alarms", "<=", 10, "Limit the workload", "Flag at most", "of all the rows."),
      way("cost", "Pay the least, at my prices", rule.startsWith("cost"), "cost fn=5 fp=1", priceFields(rule)),
      way("max", "Strike the best balance", rule.startsWith("max"), BALANCES[0][0], field("The highest", menu("balance", BALANCES, rule, setRule))),
      way("hand", "By hand", isByHand, null, hint("Drag the line on the chart, or type a threshold."))),
    folded("Groups and event rate", summaryOf(place.per, model().prevalence && `${inPercent(model().prevalence)}%`),
      !table.images && field("Compare the errors in each", columnMenu("per", place.per, (per) => look({ per }), ({ levels }) => levels), "The tables are below the chart."),
      field("Event rate where it is used, %", numberField("prevalence", inPercent(model().prevalence), setPrevalence, { least: 0, most: 100, mayBeEmpty: true, placeholder: "as here" }))),
  ];
}

function setPrevalence(percent) {
  edit((_, candidate) => Object.assign(candidate, { prevalence: asShare(percent), rule: candidate.rule ?? "0.5" }));
}

function guarantee() {
  const { confidence } = model();
  if (analysis.rows.split === null) {
    return [hint("A guarantee for new rows needs some rows held out."), button("hold out", "Hold rows out", () => press({ option: "split", value: [60, 20, 20] }))];
  }
  const set = setOwn("confidence");
  return [
    tick("guarantee", "Guarantee it on new rows", confidence !== null, (isWanted) => set(isWanted ? 0.95 : null)),
    confidence !== null && element("label.sentence", {}, "With", numberField("confidence", inPercent(confidence), (percent) => set(asShare(percent)), { least: 50, most: 100 }), "% confidence."),
  ];
}

function priceFields(rule) {
  const prices = Object.fromEntries([...rule.matchAll(/(\w\w)=(\S+)/g)].map(([, cell, price]) => [cell, Number(price)]));
  const set = (cell) => (price) => setRule(`cost ${Object.entries({ ...prices, [cell]: price }).map((pair) => pair.join("=")).join(" ")}`);
  const priceField = ([cell, title]) => field(title, numberField(`price ${cell}`, prices[cell] ?? 0, set(cell)));
  return [element("div.pair", {}, PRICES.map(priceField)), hint("The cost of each. A gain is negative.")];
}

/** With more than two labels there is no line to move. Each mistake has a price instead. */
function costControls() {
  const labels = analysis.order ?? outcomeLabels();
  const costs = [...(model().rule ?? "").matchAll(/`([^`]+)`->`([^`]+)`=(\S+)/g)].map(([, ...cell]) => cell);
  const set = (cells) => setRule(cells.length ? `cost ${cells.map(([actual, decided, cost]) => `\`${actual}\`->\`${decided}\`=${cost}`).join(" ")}` : null);
  const change = (number, part) => (value) => set(costs.with(number, costs[number].with(part, value)));
  const free = labels.flatMap((actual) => labels.map((decided) => [actual, decided, 5])).find(([actual, decided]) => actual !== decided && !costs.some((cell) => cell[0] === actual && cell[1] === decided));
  const row = ([actual, decided, cost], number) =>
    element("div.way.chosen", {}, element("div.pair", {},
      field("Taking", menu(`actual ${number}`, named(labels), actual, change(number, 0))),
      field("for", menu(`decided ${number}`, named(labels), decided, change(number, 1))),
      field("costs", numberField(`cost ${number}`, cost, change(number, 2))),
      button(`remove cost ${number}`, "Remove", () => set(costs.toSpliced(number, 1)), "quiet")));
  return element("div.group", {},
    element("h2", {}, "Which mistakes cost more?"),
    hint("With more than two labels, each row gets the decision that costs least. A mistake costs 1 unless you price it."),
    costs.map(row),
    free && button("add cost", "Price a mistake", () => set([...costs, free])));
}
