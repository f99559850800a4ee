// The second step: the models that are kept, and what is shown of the one on screen.

function modelScreen() {
  if (!table) return {};
  const hasOutcome = analysis.outcome !== null && !needsEvent();
  const side = [outcomeControls(), hasOutcome && [table.images ? pixelControls() : predictorControls(), moreOptions()]];
  if (!hasOutcome) return { side, bottom: analysis.outcome === null ? invitation("Pick the outcome", "It is the column that you want to predict.") : eventQuestion() };
  if (!hasPredictors()) return { side, top: analysis.models.length > 1 && modelTabs(), bottom: predictorInvitation() };
  const views = [["summary", "Summary"], ["checks", "Diagnostics"], ["tables", "Tables"], ["profiler", "What if?"], ["compare", "Compare"]];
  const deciding = analysis.event === null ? "Price the mistakes →" : "Choose the threshold →";
  const [nextStep, nextWords] = hasThreshold() ? ["threshold", deciding] : ["use", "Take the report →"];
  const isComparing = place.tab === "compare";
  const tables = [[null, "Coefficients, tests and odds ratios"], ...Object.entries(session.tables).filter(([name]) => name === place.table || suitsTable(name))];
  return {
    side,
    top: [
      modelTabs(button("next", nextWords, () => look({ step: nextStep }), "primary")),
      element("div.toolbar", {}, tabs("Results", views, place.tab, (tab) => look({ tab })), !isComparing && (testRows() ?? validationOffer())),
      place.tab === "tables" && element("div.row.above", {}, menu("table", tables, place.table, (name) => look({ table: name }), { "aria-label": "The table to show" })),
      isComparing && analysis.models.length === 1 && element("p.caption", {}, "There is one model so far. Press “Try another” to keep it, and change the copy."),
    ],
  };
}

const suitsTable = (name) => ({ proportional_odds: analysis.order !== null, validate: mayValidate() })[name] ?? true;

const invitation = (title, words, ...more) => element("div.invitation", {}, element("h1", {}, title), element("p.lead", {}, words), element("div.row", {}, more));

function eventQuestion() {
  const choice = ([label, count]) => button(`event ${label}`, [element("b", {}, label), element("small", {}, counted(count, "row"))], () => setEvent(label), "choice");
  return invitation(`Which ${analysis.outcome} do you want to catch?`, "That label is the event: the model gives its probability, and raises an alarm for it.", columnNamed(analysis.outcome).levels.map(choice));
}

function predictorInvitation() {
  if (ranking?.refusal) return question(ranking.refusal);
  if (table.images) return invitation("Click a pixel", "Pick one on the left where the mean images differ, and see how well it tells them apart.", button("invited", "Or use all the pixels", useAllPixels));
  const count = soundPredictors().length;
  const marked = count < possiblePredictors().length ? " Those that are marked are left out unless you tick them." : "";
  return invitation("Tick some predictors", `The results appear here, and change as you choose.${marked}`, count > 0 && button("invited", `Start with all ${whole.format(count)}`, addSoundTerms, "primary", { disabled: !ranking }));
}

/** Keeps the model, and goes on with a copy that `mutate` may change. With no room for one, it changes the model. */
function tryAnother(mutate = () => {}) {
  const names = analysis.models.map(({ name }) => name);
  if (names.length >= session.most_models) return edit((_, candidate) => mutate(candidate));
  let number = names.length + 1;
  while (names.includes(`Model ${number}`)) number += 1;
  toast(`${model().name} is kept. You are now in Model ${number}, and Compare shows both.`);
  edit((next, candidate) => {
    const copied = { ...structuredClone(candidate), name: `Model ${number}`, shows_test: false };
    mutate(copied);
    next.current = next.models.push(copied) - 1;
  });
}

function tryCurves() {
  tryAnother((candidate) => {
    reshapeAll(candidate, "curve");
    candidate.finds_pairs = candidate.terms.length > 1;
  });
}

/** What the residuals asked for: as ticks if it can be, and else as the formula that the library suggests. */
function takeAdvice({ formula, curves = [], pair = null }) {
  tryAnother((candidate) => {
    const terms = [...curves, ...(pair ?? [])].map((name) => candidate.terms.find(({ column }) => column === name));
    if (candidate.formula || terms.some((term) => term?.shape !== "plain")) {
      candidate.formula = formula.replace(/^(`([^`]|``)*`|[^~])*~\s*/, "");
      return;
    }
    for (const term of terms) term.shape = "curve";
    if (pair) candidate.interactions.push(pair);
  });
}

function mayTryCurves() {
  const { terms, formula, groups, sets, penalty } = model();
  const isPlain = terms.length > 0 && terms.every(({ shape }) => shape !== "curve");
  return isPlain && !table.images && !formula && !groups.length && !sets && !penalty;
}

function modelTabs(...next) {
  const { models, current } = analysis;
  const remove = () =>
    edit((changed) => {
      changed.models.splice(current, 1);
      changed.current = Math.max(current - 1, 0);
    });
  const pill = ({ name }, number) =>
    element("span.pill", {},
      button(`model ${number}`, name, () => edit((changed) => (changed.current = number)), "", { "aria-pressed": number === current }),
      number === current && models.length > 1 && button("remove model", "×", remove, "", { "aria-label": `Remove ${name}` }));
  const mayAdd = place.step === "model" && models.length < session.most_models;
  return element("div.models", {},
    models.map(pill),
    mayAdd && button("another", "+ Try another", tryAnother, "quiet", { title: "Keeps this model, and starts on a copy" }),
    mayAdd && mayTryCurves() && button("curves", "+ Try curves and pairs", tryCurves, "quiet", { title: "Keeps this model, and fits a copy that learns each predictor's shape and finds interactions" }),
    element("span.spacer"), next);
}
