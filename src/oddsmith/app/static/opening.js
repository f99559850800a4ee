// Opening files: the first screen, and dropping a file anywhere.

const FEWEST_TO_SPLIT = 500;

const lastName = (path) => path.split(/[\\/]/).filter(Boolean).at(-1);

function chooseFiles(isBatch = false) {
  const chooser = byId(isBatch ? "batch-file" : "file");
  chooser.value = "";
  chooser.click();
}

async function openFiles(files, isBatch) {
  try {
    const opened = [];
    for (const file of files) opened.push(await upload(file, isBatch));
    if (!opened.length || opened.includes(null)) return;
    if (isBatch) look({ file: opened[0].name, reading: session.blank.screen.reading, time: null });
    else takeIn(opened);
  } catch (refusal) {
    problem = refusal;
    drawControls();
  }
}

/** Files that the server now holds: a table, or images and their labels; a saved analysis; or both. */
function takeIn(opened) {
  const saved = opened.find((each) => each.analysis)?.analysis;
  const files = opened.filter((each) => each.name).sort((one, other) => other.size - one.size);
  const [first, second] = files;
  const wanted = saved ?? (hasFile() ? null : analysis);
  session.files.push(...files.map(({ name }) => name));
  uploads += files.length;
  if (saved || wanted?.source.file) {
    const reopened = structuredClone(wanted);
    const { source } = reopened;
    // Its files may have been moved or renamed since.
    if (!session.files.includes(source.file)) source.file = first?.name ?? session.files.find((name) => lastName(name) === lastName(source.file)) ?? source.file;
    if (source.labels && !session.files.includes(source.labels)) source.labels = files.find(({ name }) => name !== source.file)?.name ?? source.labels;
    past.push(analysis);
    analysis = reopened;
    look({ ...session.blank.screen, step: "model" }, true);
  } else if (first.name === analysis.source.file && !second) {
    toast(`${first.name} is read again, with your choices kept.`);
    look({});
  } else if (table?.images && !table.images.has_labels && !second) {
    edit((next) => (next.source.labels = first.name));
  } else {
    edit((next) => {
      Object.assign(next, structuredClone(session.blank.analysis));
      Object.assign(next.source, { file: first.name, labels: first.is_images ? (second?.name ?? null) : null });
    }, session.blank.screen);
  }
}

async function openExample() {
  takeIn([await ask("example", { method: "POST" })]);
}

function dropZone(key, title, words, isBatch) {
  return element("div.drop", {}, element("h2", {}, title), hint(words), button(key, "Choose a file", () => chooseFiles(isBatch), "primary"));
}

function welcome() {
  const { file, labels } = analysis.source;
  if (file) {
    const lacking = session.files.includes(file) ? labels : file;
    const fresh = () => edit((next) => Object.assign(next, structuredClone(session.blank.analysis)));
    return element("div.welcome", {},
      element("h1", {}, "This analysis needs its table"),
      element("p.lead", {}, "A saved analysis holds your choices, and none of the rows."),
      dropZone("choose", `Drop ${lacking} here`, "A newer file with the same columns will do too."),
      element("div.row", {}, lacking === "credit.csv" && button("example", "Use the credit example", openExample), button("fresh", "Start afresh", fresh)));
  }
  const step = (title, words) => element("li", {}, element("b", {}, title), words);
  return element("div.welcome", {},
    element("h1", {}, "From a table to a decision"),
    element("p.lead", {}, "Find what predicts an outcome, and choose where to draw the line."),
    dropZone("choose", "Drop a file here", `CSV, Excel, Parquet, SPSS, Stata, SAS or JSON; a zip of pictures or IDX images; or a saved analysis. Up to ${session.most_uploaded / 2 ** 30} GB. It never leaves this computer.`),
    element("div.row", {}, element("span.help", {}, "No file at hand?"), button("example", "Try 4,454 loan applications", openExample)),
    element("ol.outline", {},
      step("Data", "Check how each column was read."),
      step("Model", "Pick an outcome and tick predictors."),
      step("Threshold", "Trade misses against false alarms."),
      step("Use", "Score new rows, and take the report.")));
}

function listenForFiles() {
  for (const [id, isBatch] of [["file", false], ["batch-file", true]]) {
    const onchange = ({ target }) => openFiles([...target.files], isBatch);
    document.body.append(element("input", { id, type: "file", multiple: !isBatch, hidden: true, onchange }));
  }
  addEventListener("dragover", (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.add("dropping");
  });
  addEventListener("dragleave", ({ relatedTarget }) => relatedTarget || document.body.classList.remove("dropping"));
  addEventListener("drop", (event) => {
    if (!event.dataTransfer.files.length) return;
    event.preventDefault();
    document.body.classList.remove("dropping");
    openFiles([...event.dataTransfer.files], place.step === "use");
  });
}
