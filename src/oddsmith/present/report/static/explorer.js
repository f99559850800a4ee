// Writes the state into the answer and the explorer. Their sentences are in the templates, with gaps for figures.

function startExplorer() {
  connectControls();
  onState(showFigures);
  onState(showStanding);
  if (explorer.rows.length) listRows();
  return new Plot();
}

/** An element shows only while all the conditions in its `data-when` hold. */
function showFigures() {
  const isPicked = linesByRule(state) !== null;
  const isOwn = hasOwnLines(state);
  const conditions = {
    band: state.review !== null,
    prevalence: state.prevalence !== null,
    guaranteed: isGuaranteed(),
    own: isOwn,
    picked: isPicked && !isOwn,
  };
  const holds = (word) => (word.startsWith("!") ? !conditions[word.slice(1)] : conditions[word]);
  for (const element of all("[data-when]")) element.hidden = !element.dataset.when.split(" ").every(holds);
  const shared = { lines: linesText(state), rule: isPicked ? RULES[state.rule].text(state) : "" };
  for (const split of explorer.splits) {
    const figures = { ...shared, ...figuresOf(split) };
    for (const element of all(`[data-split="${split.name}"] [data-figure]`)) setText(element, figures[element.dataset.figure]);
  }
  const cheapest = cheapestStop(state);
  byId("cheapest").hidden = cheapest === undefined;
  setText(byId("cheapest"), cheapest === undefined ? "" : `Go to the cheapest, ${titleOf(cheapest)}`);
  showCommand(commandText());
  setText(byId("command-remark"), commandRemark());
}

function showCommand(text) {
  const command = byId("command");
  if (command.textContent === text) return;
  const words = text.split(" ").map((word) => Object.assign(document.createElement("span"), { textContent: word }));
  command.replaceChildren(...words.flatMap((word) => [" ", word]).slice(1));
}

function showStanding() {
  const standing = byId("standing");
  const ownText = (opening.review === null ? "" : `${titleOf(opening.review)} and `) + titleOf(opening.stop);
  if (isGuaranteed()) {
    setText(standing, "The guarantee holds here");
    standing.className = "held";
  } else if (explorer.guaranteed) {
    setText(standing, `No guarantee: it holds only at ${hasOwnLines(state) ? "the rows' own event rate" : ownText}`);
    standing.className = "withdrawn";
  } else {
    setText(standing, hasOwnLines(state) ? "" : `Moved from ${ownText}`);
  }
}

/** `last` is the last stop that flags a row. */
function verdict(last, { stop, review }) {
  if (last >= stop) return "Flagged";
  return review !== null && last >= review ? "To review" : "Cleared";
}

function listRows() {
  const body = document.querySelector("#changing tbody");
  for (const { cells } of explorer.rows) {
    const element = body.insertRow();
    for (const text of ["", ...cells]) element.insertCell().textContent = text;
  }
  onState(() => {
    let listed = 0;
    explorer.rows.forEach(({ last }, place) => {
      const element = body.rows[place];
      setText(element.cells[0], verdict(last, state));
      element.hidden = verdict(last, state) === verdict(last, opening);
      listed += !element.hidden;
    });
    const changed = counted(changedRows(splitNamed(explorer.lead)), "row");
    const sentence = `${changed} decided differently, among ${explorer.lead_rows}. Listed, nearest first: ${listed}.`;
    setText(byId("changing-count"), hasOwnLines(state) ? "Move the threshold to see the rows whose decision changes." : sentence);
    document.querySelector("#changing .scroll").hidden = !listed;
  });
}
