// The results pane, which holds the report's own sections and runs the report's own scripts.

let shownReport = null;
let settling = null;
let isViewOwed = false; // A move of the line has overtaken a request for results.
let isPointerDown = false;

function clearResults() {
  clearTimeout(settling);
  shownReport?.end();
  shownReport = result = null;
  byId("results").replaceChildren();
  byId("results").removeAttribute("data-drawn");
}

async function showResults(view) {
  const pane = byId("results");
  const focused = pane.contains(document.activeElement) ? document.activeElement.id : "";
  const split = shownReport?.split();
  const before = byId("threshold")?.getBoundingClientRect().top;
  pane.style.minHeight = `${pane.offsetHeight}px`;
  clearResults();
  result = view;
  pane.innerHTML = view.html; // The server's templates have escaped all text.
  pane.querySelectorAll(".panel table, #figures").forEach(offerCopy);
  byId("advice")?.append(button("take advice", "Try that", () => takeAdvice(view.missed), "answer"));
  const predict = view.scorer ? new Function(`return ${view.scorer}`)() : null;
  const mine = (shownReport = connectReport(predict));
  const drawn = mine.start(lineMoved, split);
  drawControls();
  if (focused && byId("threshold")) scrollBy(0, byId("threshold").getBoundingClientRect().top - before);
  if (focused) byId(focused)?.focus({ preventScroll: true, focusVisible: false });
  await drawn;
  if (mine !== shownReport) return;
  pane.style.minHeight = "";
  pane.dataset.drawn = "";
}

/** Once a line has come to rest, it becomes the model's threshold. */
function lineMoved(rule) {
  clearTimeout(settling);
  if (rule === null) return isViewOwed && refresh();
  isViewOwed ||= running.has("view");
  stop("view"); // Its result would put the line back.
  settling = setTimeout(() => {
    if (isPointerDown) return lineMoved(rule);
    if (model().confidence !== null) toast("A line that is moved by hand has no guarantee. Undo brings it back.");
    edit((_, candidate) => Object.assign(candidate, { rule, confidence: null }));
  }, 250);
}

function offerCopy(table) {
  const panel = table.closest(".panel");
  const title = (panel?.querySelector("h3") ?? table.caption).textContent;
  const copier = element("button.quiet.copy", { type: "button", onclick: () => copyTable(table), "aria-label": `Copy the table: ${title}` }, "Copy table");
  if (!panel) table.after(copier);
  else (panel.querySelector(".copy") ? table.closest(".scroll") : panel.firstElementChild).before(copier);
}

/** As tabbed text and as a plain table. A name that a spreadsheet would take for a formula stays text. */
function copyTable(table) {
  const inert = (text) => (/^[=@]|^[+-](?![\d.,%e()\s+-]*(to [\d.,%e()+-]*)?$)/.test(text) ? `'${text}` : text);
  const textOf = (cell) => inert(cell.innerText.replace(/\s+/g, " ").replaceAll("\u2212", "-").trim());
  const rows = [...table.rows].filter((row) => row.checkVisibility()).map((row) => [...row.cells].map(textOf));
  const cell = (text, row, column) => element(row ? "td" : "th", { style: `text-align: ${column ? "right" : "left"}; padding: 2px 8px` }, text);
  const plain = element("table", { border: 1, style: "border-collapse: collapse" }, rows.map((texts, row) => element("tr", {}, texts.map((text, column) => cell(text, row, column)))));
  const quoted = (text) => (text.startsWith('"') ? `"${text.replaceAll('"', '""')}"` : text);
  copy(rows.map((texts) => texts.map(quoted).join("\t")).join("\n"), plain.outerHTML);
}

/** A message with the buttons that settle it. Whatever it held up is then done by `resume`. */
function question({ message, buttons = [], resume = null }, ...more) {
  function answer(choice) {
    press(choice);
    resume?.();
  }
  const choices = buttons.map((each) => button(`answer ${each.words}`, each.words, () => answer(each), "answer"));
  return element("div.question", {}, element("p", {}, message), choices.length + more.length > 0 && element("div.row", {}, choices, more));
}

function problemNotice() {
  if (!problem) return null;
  const again = problem.isCancelled ? [button("again", "Start it again", refresh)] : [];
  const back = problem.followsEdit && past.length && !problem.buttons.some(({ option }) => option !== "rule") ? [button("undo problem", "Undo the last change", undo)] : [];
  return question(problem, ...again, ...back);
}

/** With no rows held out, the bootstrap is the way to honest figures. */
function validationOffer() {
  if (result?.parts?.length !== 1 || !mayValidate() || place.tab === "tables") return null;
  const validate = () => look({ tab: "tables", table: "validate" });
  return element("div.cover", {}, element("span", {}, "No rows are held out."), button("validate", "Validate by the bootstrap", validate, "quiet"));
}

/** Says which rows the figures are about, and uncovers the test rows. */
function testRows(words = "Uncover") {
  const parts = result?.parts ?? [];
  if (!parts.includes("test")) return null;
  const show = (shows) => () => edit((_, candidate) => (candidate.shows_test = shows));
  if (model().shows_test) return element("div.cover.lifted", {}, element("span", {}, "Test rows shown. Any change covers them again."), button("test rows", "Cover", show(false), "quiet"));
  const title = "They judge your final model. The more you look while choosing, the less their figures mean.";
  return element("div.cover", { title }, element("span", {}, "Test rows are covered until you have chosen."), button("test rows", words, show(true), "quiet"));
}
