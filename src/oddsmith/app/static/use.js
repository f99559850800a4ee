// The last step: new rows, and the files to take away.

const DIALECTS = [["postgresql", "PostgreSQL"], ["sqlite", "SQLite"], ["duckdb", "DuckDB"], ["spark", "Spark"], ["bigquery", "BigQuery"], ["snowflake", "Snowflake"]];
let batchColumns = [];
let exportKind = "sql postgresql";

function useScreen() {
  const offer = (kind, title, words) => button(`download ${kind}`, [element("b", {}, title), element("small", {}, words)], () => download(kind), "choice.download");
  const exports = [...DIALECTS.map(([name, title]) => [`sql ${name}`, `SQL for ${title}`]), ["python", "Python"], ["javascript", "JavaScript"], ["onnx", "ONNX"]];
  const offersValidation = place.validates || (analysis.rows.split === null && mayValidate());
  const side = [
    element("div.group", {},
      element("h2", {}, "Take it away"),
      offer("report", "Report", "One web page that opens offline"),
      offer("word", "Word document", "A paper's methods, tables and figures"),
      offer("excel", "Excel workbook", "The same tables, a sheet each"),
      offersValidation && tick("validates", "Validate by the bootstrap in these two, even if it is slow", place.validates, (validates) => look({ validates })),
      offer("model", "Model file", "With its threshold, without the rows")),
    element("div.group", {},
      element("h2", {}, "Score somewhere else"),
      element("div.titled", {}, menu("export", exports, exportKind, (kind) => (exportKind = kind), { "aria-label": "The kind of export" }), button("download export", "Export", () => download(exportKind)))),
  ];
  if (place.file === null) {
    return { side, top: modelTabs(testRows("Show the final test figures")), bottom: hasThreshold() && dropZone("choose batch", "Drop a file of new rows here", "Each row gets a probability and a decision. You can also check whether the rows have drifted from those that were fitted.", true) };
  }
  const isMonitoring = place.tab === "monitor";
  const times = (table?.columns ?? []).filter(({ kind }) => kind === "time").map(({ column }) => column);
  const isPeriod = (name) => name !== analysis.outcome && !(columnNamed(name) && isIdentifier(columnNamed(name)));
  const option = isMonitoring
    ? menu("period", [[null, "All the rows together"], ...[...new Set([...times, ...batchColumns.filter(isPeriod)])].map((name) => [name, `By ${name}`])], place.time, (time) => look({ time }), { "aria-label": "Periods" })
    : tick("reasons", "Give each row's reasons", place.reasons !== null, (isWanted) => look({ reasons: isWanted ? 3 : null }));
  const taking = isMonitoring ? ["monitoring", "Download this report"] : ["scores", "Download the scores"];
  return {
    side,
    top: [
      modelTabs(testRows(), !isMonitoring && button("download workbook", "Scores for Excel", () => download("scores_excel")), button("download batch", taking[1], () => download(taking[0]), "primary")),
      element("div.heading", {}, element("h1", {}, place.file), result?.threshold && hint(`Decided at a threshold of ${result.threshold}`), button("choose batch", "Another file", () => chooseFiles(true), "quiet")),
      element("div.toolbar", {}, tabs("New rows", [["summary", "Scores"], ["monitor", "Monitoring"]], isMonitoring ? "monitor" : "summary", (tab) => look({ tab })), option),
    ],
  };
}
