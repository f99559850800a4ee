// The first step: how each column was read, and which to predict.

const MOST_LISTED = 200;
const READING = "How the file is read";
let editedColumn = null;

const isCategory = ({ column, kind }) => kind === "category" || kind === "true or false" || Object.hasOwn(analysis.categories, column);
const isNumber = (each) => ["number", "time"].includes(each.kind) && !isCategory(each);
const isIdentifier = ({ kind }) => !["number", "time", "category", "true or false", "group", "left out"].includes(kind);
const possibleOutcomes = () => table.columns.filter((each) => each.levels && each.distinct > 1 && !isIdentifier(each));

function dataScreen() {
  if (problem && !table) unfolded.add(READING);
  const side = table?.images ? keepingPanel() : [table && outcomePanel(), readingOptions()];
  const title = element("h1", {}, lastName(analysis.source.file));
  if (!table) return { side, top: element("div.heading", {}, title) };
  if (table.images) return { side, top: imagesHeading(title), bottom: gallery() };
  const size = hint(`${counted(table.rows, "row")}, ${counted(table.columns.length, "column")}`);
  const asking = table.columns.filter(({ buttons }) => buttons.length).map(({ note, buttons }) => ({ message: note, buttons }));
  const isRows = place.tab === "rows";
  return {
    side,
    top: element("div.heading", {}, title, size, element("span.spacer"), sheetMenu()),
    bottom: [
      [...asking.slice(0, 5), ...table.notes.filter(({ buttons }) => buttons.length)].map((each) => question(each)),
      table.notes.filter(({ buttons }) => !buttons.length).map(({ message }) => element("p.caption", {}, message)),
      element("div.toolbar", {}, tabs("Table", [["summary", "Columns"], ["rows", "Rows"]], isRows ? "rows" : "summary", (tab) => look({ tab }))),
      isRows ? firstRows() : columnTable(),
    ],
  };
}

/** A workbook tells of its other sheets only until one is named, so they are kept. */
const workbooks = new Map();

function sheetMenu() {
  const { file, reading } = analysis.source;
  if (table.sheets) workbooks.set(file, table.sheets);
  if (!workbooks.has(file)) return null;
  const { read, others } = workbooks.get(file);
  return menu("sheets", [[null, read], ...others.map((name) => [name, `sheet ${name}`])], reading.sheet, (value) => press({ option: "sheet", value }), { "aria-label": "The sheet to read" });
}

function outcomePanel() {
  const likely = possibleOutcomes().filter((each) => each.distinct <= (isCategory(each) ? 12 : 7));
  likely.sort((one, other) => (one.distinct > 2) - (other.distinct > 2));
  const choice = ({ column, levels }) =>
    button(`outcome ${column}`, [element("b", {}, column), element("small", {}, levels.map(([name]) => name).join(", "))], () => setOutcome(column), "choice", { "aria-pressed": column === analysis.outcome });
  const others = possibleOutcomes().filter((each) => !likely.slice(0, 8).includes(each));
  return element("div.group", {},
    element("h2", {}, "What do you want to predict?"),
    hint(likely.length ? "Pick the outcome: a column of labels, such as yes and no." : "No column looks like an outcome. It needs a few labels, such as yes and no."),
    likely.slice(0, 8).map(choice),
    others.length > 0 && menu("other outcome", [[null, "Another column…"], ...named(others.map(({ column }) => column))], null, setOutcome, { "aria-label": "Another outcome" }));
}

function readingOptions() {
  const { reading } = analysis.source;
  const set = (option) => (value) => press({ option, value: value === "" ? null : value });
  const choose = (title, option, choices) => field(title, menu(option, [[null, "Work it out"], ...choices], reading[option], set(option)));
  return folded(READING, null,
    /\.(xls.?|ods)$/i.test(analysis.source.file) && field("Sheet", textField("sheet", reading.sheet, set("sheet"), { placeholder: "Work it out" })),
    choose("Separator", "separator", [[",", "Comma"], [";", "Semicolon"], ["tab", "Tab"], ["|", "Bar"], [" ", "Space"]]),
    choose("Decimal mark", "decimal", [[".", "Point, as in 1.5"], [",", "Comma, as in 1,5"]]),
    choose("Dates", "dates", [["day-first", "Day first"], ["month-first", "Month first"]]),
    field("The header's line", numberField("header", reading.header, (line) => set("header")(line && Math.round(line)), { least: 1, most: 1e6, mayBeEmpty: true })),
    field("Encoding", textField("encoding", reading.encoding, set("encoding"), { placeholder: "Work it out" })));
}

function columnTable() {
  const head = ["Column", "Kind", "Distribution", "Values", "Gaps", ""].map((title) => element(title ? "th" : "td", {}, title));
  const columns = matching(table.columns, "columns");
  return [
    table.columns.length >= FEWEST_SEARCHED && filterField("columns"),
    element("div.scroll", {}, element("table.columns", {}, element("thead", {}, element("tr", {}, head)), element("tbody", {}, columns.slice(0, MOST_LISTED).map(columnRows)))),
    columns.length > MOST_LISTED && hint(`The first ${MOST_LISTED} of ${whole.format(columns.length)}. Search for the others.`),
  ];
}

function columnRows(each) {
  const { column, kind, missing, values, note, buttons, bars = [] } = each;
  const tallest = Math.max(...bars, 1);
  const bar = (count, number) => element("i", { style: `height: ${count ? Math.max(6, (100 * count) / tallest) : 0}%`, title: bars.length === each.distinct ? `${each.levels[number][0]}: ${whole.format(count)}` : null });
  const isOpen = editedColumn === column;
  const toggle = () => {
    editedColumn = isOpen ? null : column;
    drawControls();
  };
  const reference = Object.hasOwn(analysis.categories, column) && analysis.categories[column];
  const share = (100 * missing) / table.rows;
  return [
    element(isOpen ? "tr.open" : "tr", {},
      element("th", { scope: "row", title: column }, column),
      element("td", {}, element("span.badge", {}, isCategory(each) && kind !== "true or false" ? "category" : kind)),
      element("td", {}, element(isCategory(each) ? "div.bars.apart" : "div.bars", { "aria-hidden": true }, bars.map(bar))),
      element("td", {}, values, reference && element("small", {}, `Reference: ${reference}`), !buttons.length && !isIdentifier(each) && note && element("small", {}, note)),
      element("td.gaps", {}, missing ? [whole.format(missing), " ", element("small", {}, share < 0.1 ? "< 0.1%" : `${share.toFixed(1)}%`)] : ""),
      element("td", {}, kind !== "group" && button(`edit ${column}`, isOpen ? "Done" : "Edit", toggle, "quiet", { "aria-expanded": isOpen, "aria-label": `Edit ${column}` }))),
    isOpen && element("tr.editor", {}, element("td", { colSpan: 6 }, element("div.row", {}, columnEditor(each)))),
  ];
}

const without = (settings, column) => Object.fromEntries(Object.entries(settings).filter(([name]) => name !== column));

/** A kind is the column's own, so it changes in every model. */
function setCategory(next, column, isOne, reference = null) {
  next.categories = isOne ? { ...next.categories, [column]: reference } : without(next.categories, column);
  for (const term of next.models.flatMap(({ terms }) => terms)) if (term.column === column && term.shape !== "bins") term.shape = "plain";
}

function columnEditor(each) {
  const { column, kind, levels } = each;
  const { na } = analysis.source.reading;
  function setCodes(text) {
    const codes = text.split(",").map((word) => word.trim()).filter(Boolean).map((word) => (String(Number(word)) === word ? Number(word) : word));
    edit(({ source: { reading } }) => (reading.na = codes.length ? { ...na, [column]: codes } : without(na, column)));
  }
  const reference = Object.hasOwn(analysis.categories, column) ? analysis.categories[column] : null;
  const setReference = (level) => edit((next) => setCategory(next, column, level !== null || kind === "number", level));
  return [
    kind === "number" && field("Kind", menu("kind", [[false, "Number"], [true, "Category"]], isCategory(each), (isOne) => edit((next) => setCategory(next, column, isOne))), "Codes for groups are categories."),
    isCategory(each) && levels && field("Reference level", menu("reference", [[null, "The first"], ...named(levels.map(([name]) => name))], reference, setReference), "The others are compared with it."),
    field("Values that mean missing", textField("codes", Object.hasOwn(na, column) ? na[column].join(", ") : "", setCodes, { placeholder: "999, refused" }), "With commas between them."),
  ];
}

function firstRows() {
  const { header, rows } = table.first;
  const cell = (tag) => (text, number) => element(isNumber(columnNamed(header[number])) ? `${tag}.number` : tag, {}, text ?? element("span.gap", {}, "missing"));
  return [
    element("div.scroll.rows", { tabIndex: 0, role: "group", "aria-label": "The first rows" },
      element("table", {}, element("thead", {}, element("tr", {}, header.map(cell("th")))), element("tbody", {}, rows.map((row) => element("tr", {}, row.map(cell("td"))))))),
    rows.length < table.rows && hint(`The first ${rows.length} rows.`),
  ];
}

const filters = { columns: "", predictors: "" };
const FEWEST_SEARCHED = 25;

function matching(columns, list) {
  const sought = columns.length < FEWEST_SEARCHED ? "" : filters[list].toLowerCase();
  return columns.filter(({ column }) => column.toLowerCase().includes(sought));
}

function filterField(list) {
  function oninput({ target }) {
    filters[list] = target.value;
    drawControls();
  }
  return element("input.filter", { type: "search", key: `find ${list}`, placeholder: "Find a column", "aria-label": "Find a column", value: filters[list], oninput });
}
