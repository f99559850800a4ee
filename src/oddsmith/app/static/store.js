// The page's state. Controls only `edit` the analysis or `look` elsewhere; all that shows is then drawn from it.

let session = null; // What the server said at the start.
let analysis = null; // See analysis.py.
let place = null; // What is on screen: `Screen` in requests.py.
let table = null; // The columns and first rows.
let ranking = null;
let result = null; // The results on screen.
let code = null;
let problem = null; // The Refusal that stands in for the results, or for a download.
let uploads = 0; // A file may be replaced by another of its name.
const past = [];
const future = [];

const model = () => analysis.models[analysis.current];
const hasPredictors = (candidate = model()) => candidate.terms.length > 0 || Boolean(candidate.formula);
const isReady = () => analysis.outcome !== null && hasPredictors();
const hasFile = () => session.files.includes(analysis.source.file) && [null, ...session.files].includes(analysis.source.labels);
const columnNamed = (name) => table?.columns.find(({ column }) => column === name);
const outcomeLabels = () => columnNamed(analysis.outcome)?.levels?.map(([name]) => name) ?? [];
const hasThreshold = () => model().sets === null; // Matched sets give no probabilities.
const mayValidate = () => hasThreshold() && !model().groups.length;
const needsEvent = () => outcomeLabels().length === 2 && analysis.event === null;
const dropRule = (candidate) => Object.assign(candidate, { rule: null, confidence: null, prevalence: null });

/** Changes a copy of the analysis, with `mutate(analysis, model)`, and perhaps goes to another screen. */
function edit(mutate, to = {}) {
  const next = structuredClone(analysis);
  mutate(next, next.models[next.current]);
  coverChanged(next);
  const isChanged = JSON.stringify(next) !== JSON.stringify(analysis);
  if (isChanged) {
    past.push(analysis);
    future.length = 0;
    analysis = next;
  }
  look(to, isChanged);
}

/** Test rows are uncovered for one model as it stands. Any change to it covers them again. */
function coverChanged(next) {
  const essence = ({ models, current, ...shared }, { name, shows_test: showsTest, ...own }) => JSON.stringify([shared, own]);
  const uncovered = analysis.models.filter((each) => each.shows_test).map((each) => essence(analysis, each));
  const isBeingUncovered = (each, number) => number === analysis.current && !model().shows_test && essence(next, each) === essence(analysis, model());
  next.models.forEach((each, number) => (each.shows_test &&= uncovered.includes(essence(next, each)) || isBeingUncovered(each, number)));
}

function travel(from, to) {
  if (!from.length) return;
  to.push(analysis);
  analysis = from.pop();
  look({});
}

const undo = () => travel(past, future);
const redo = () => travel(future, past);

function look(to, followsEdit = false) {
  const before = place;
  place = { ...place, ...to };
  if (!hasFile()) place.step = "data";
  else if (!isReady() && place.step !== "data") place.step = "model";
  else if (place.step === "threshold" && !hasThreshold()) place.step = "model";
  if (place.step !== before.step) {
    place.tab = to.tab ?? "summary";
    clearResults();
    scrollTo(0, 0);
    byId("side").scrollTop = 0;
  }
  refresh(followsEdit);
}

let remembering = Promise.resolve();

/** The server keeps the state for a reload. These go in turn, so that the last one stays. */
function remember() {
  const state = () => JSON.stringify({ analysis, screen: place });
  const body = state();
  remembering = remembering.then(async () => {
    if (body === state()) await ask("session", { method: "PUT", body }).catch(() => null);
  });
}

/** Where there is none, the results say why. */
async function fetchCode() {
  const fetched = await work("code").catch(() => false);
  if (fetched === null) return;
  code = fetched || null;
  drawDock();
}

const asked = { table: null, ranking: null };
let turn = 0;

/** Draws the controls at once, and then fetches whatever has gone out of date. Undo mends only a problem that `followsEdit`. */
async function refresh(followsEdit = false) {
  const mine = ++turn;
  stop("view");
  clearTimeout(settling);
  isViewOwed = false;
  problem = null;
  remember();
  const source = JSON.stringify([analysis.source, uploads]);
  if (!hasFile() || asked.table?.key !== source) {
    stop("table");
    if (!hasFile() || table?.file !== analysis.source.file) table = null;
    stop("code");
    code = null;
    drawDock();
    asked.table = hasFile() ? { key: source, done: readTable() } : null;
  }
  if (ranking && (ranking.outcome !== analysis.outcome || ranking.source !== source)) ranking = asked.ranking = null;
  drawControls();
  try {
    const isRead = await asked.table?.done;
    if (mine !== turn || !isRead) return;
    fetchCode();
    const shows = place.step !== "data" && isReady() && !needsEvent();
    const viewing = shows ? work("view") : clearResults();
    rank(source);
    const view = await viewing;
    if (view) showResults(view);
  } catch (refusal) {
    if (mine !== turn) return;
    problem = Object.assign(refusal, { followsEdit });
    clearResults();
    drawControls();
  }
}

async function readTable() {
  const { file } = analysis.source;
  const read = await work("table").catch((refusal) => {
    table = null;
    throw refusal;
  });
  if (!read) return false;
  table = { ...read, file };
  drawControls();
  return true;
}

async function rank(source) {
  const { outcome, event, order, rows, categories } = analysis;
  const key = JSON.stringify([source, outcome, event, order, rows, Object.keys(categories)]);
  if (place.step !== "model" || key === asked.ranking) return;
  stop("ranking");
  asked.ranking = key;
  if (outcome === null || needsEvent()) return;
  const ranked = await work("ranking").catch((refusal) => ({ terms: [], means: [], refusal }));
  if (!ranked) return;
  ranking = { ...ranked, outcome, source };
  drawControls();
}

function cancel() {
  const lacksResults = running.has("view") || running.has("table");
  if (running.has("table")) asked.table = null;
  if (running.has("ranking")) {
    asked.ranking = null;
    ranking = { terms: [], means: [] };
  }
  if (running.has("code")) code = null;
  drawDock();
  [...running.keys()].forEach(stop);
  showProgress();
  if (lacksResults) {
    problem = Object.assign(new Refusal("You stopped the work, so there are no results for these choices."), { isCancelled: true });
    clearResults();
  }
  drawControls();
}

/** Sets the option that a message offered. */
function press({ option, value }) {
  if (option in place.reading && place.step === "use") return look({ reading: withOption(place.reading, option, value) });
  edit((next, candidate) => {
    if (option === "rule") dropRule(candidate);
    else if (option in next.source.reading) next.source.reading = withOption(next.source.reading, option, value);
    else if (option in next.rows) next.rows[option] = value;
    else if (option in candidate) candidate[option] = value;
    else next[option] = String(value);
  });
}

const withOption = (reading, option, value) => ({ ...reading, [option]: option === "na" ? { ...reading.na, ...value } : value });
