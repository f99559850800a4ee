// The second step: the models that are kept, and what is shown of the one on screen.

function modelScreen() {
  if (!table) return {};
  const hasOutcome = analysis.outcome !== null && !needsEvent();
  const side = [outcomeControls(), hasOutcome && [table.images ? pixelControls() : predictorControls(), moreOptions()]];
  if (!hasOutcome) return { side, bottom: analysis.outcome === null ? invitation("Pick the outcome", "It is the column that you want to predict.") : eventQuestion() };
  if (!hasPredictors()) return { side, top: analysis.models.length > 1 && modelTabs(), bottom: predictorInvitation() };
  const views = [["summary", "Summary"], ["checks", "Diagnostics"], ["tables", "Tables"], ["profiler", "What if?"], ["compare", "Compare"]];
  const isComparing = place.tab === "compare";
  const tables = [[null, "Coefficients, tests and odds ratios"], ...Object.entries(session.tables)];
  return {
    side,
    top: [
      modelTabs(button("next", "Choose the threshold →", () => look({ step: "threshold" }), "primary")),
      element("div.toolbar", {}, tabs("Results", views, place.tab, (tab) => look({ tab })), !isComparing && testRows()),
      place.tab === "tables" && element("div.row.above", {}, menu("table", tables, place.table, (name) => look({ table: name }), { "aria-label": "The table to show" })),
      isComparing && analysis.models.length === 1 && element("p.caption", {}, "There is one model so far. Press “Try another” to keep it, and change the copy."),
    ],
  };
}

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

function modelTabs(...next) {
  const { models, current } = analysis;
  function tryAnother() {
    const names = models.map(({ name }) => name);
    let number = models.length + 1;
    while (names.includes(`Model ${number}`)) number += 1;
    edit((changed, candidate) => (changed.current = changed.models.push({ ...structuredClone(candidate), name: `Model ${number}`, shows_test: false }) - 1));
    toast(`${names[current]} is kept. Your changes now go to Model ${number}.`);
  }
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
  return element("div.models", {}, models.map(pill), mayAdd && button("another", "+ Try another", tryAnother, "quiet", { title: "Keeps this model, and starts on a copy" }), element("span.spacer"), next);
}
