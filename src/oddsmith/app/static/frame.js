// What surrounds the steps: the bar, the code at the foot, and the start.

const STEPS = { data: ["Data", dataScreen], model: ["Model", modelScreen], threshold: ["Threshold", thresholdScreen], use: ["Use", useScreen] };
let language = "formula";
let isDrawingDue = false;

function drawControls() {
  // A control that was replaced between a press and its release would lose the click.
  isDrawingDue = isPointerDown;
  if (isDrawingDue) return;
  batchColumns = result?.columns ?? batchColumns;
  const { side = null, top = null, bottom = null } = hasFile() ? STEPS[place.step][1]() : { bottom: welcome() };
  document.body.dataset.step = hasFile() ? place.step : "welcome";
  document.title = hasFile() ? `${lastName(analysis.source.file)} · oddsmith` : "oddsmith";
  drawBar();
  fill("side", side);
  fill("top", top);
  fill("notice", problemNotice());
  fill("bottom", bottom);
}

function drawBar() {
  const mayEnter = (step) => step === "data" || (table !== null && (step === "model" || (isReady() && !needsEvent() && (step === "use" || hasThreshold()))));
  const step = ([name, [title]], number) =>
    button(`step ${name}`, [element("i", { "aria-hidden": true }, String(number + 1)), title], () => look({ step: name }), "step", { disabled: !mayEnter(name), "aria-current": name === place.step ? "step" : null });
  const traveller = (title, from, go, keys) => button(title, title, go, "quiet", { "aria-disabled": !from.length, title: keys });
  fill("bar",
    element("span.brand", {}, "oddsmith"),
    hasFile() && element("nav", { "aria-label": "Steps" }, Object.entries(STEPS).map(step)),
    element("span.spacer"),
    past.length + future.length > 0 && [traveller("Undo", past, undo, "Ctrl+Z"), traveller("Redo", future, redo, "Ctrl+Shift+Z")],
    hasFile() && [button("open", "Open", () => chooseFiles(), "", { title: "Another table, or a saved analysis" }), button("save", "Save analysis", () => download("analysis"))]);
}

function drawDock() {
  byId("dock").hidden = code === null;
  if (code === null) return;
  function choose(name) {
    language = name;
    drawDock();
  }
  const text = code[language];
  fill("dock",
    tabs("Code", [["formula", "Formula"], ["python", "Python"], ["command", "Command"]], language, choose),
    element("pre", { "data-language": language, id: "code", key: "code", tabIndex: 0 }, text || element("span.help", {}, "The formula appears here once there are predictors.")),
    button("copy code", "Copy", () => copy(text), "quiet", { disabled: !text }));
}

function listen() {
  addEventListener("pointerdown", ({ target }) => (isPointerDown = !target.closest("select")), true);
  for (const kind of ["pointerup", "pointercancel", "contextmenu"]) {
    addEventListener(kind, () => {
      isPointerDown = false;
      setTimeout(() => isDrawingDue && drawControls());
    }, true);
  }
  addEventListener("keydown", (event) => {
    const isTyping = event.target.matches("textarea, input:not([type=checkbox], [type=radio])");
    if (event.key === "Escape" && !byId("progress").hidden) cancel();
    if (isTyping || !(event.ctrlKey || event.metaKey) || event.key.toLowerCase() !== "z") return;
    event.preventDefault();
    (event.shiftKey ? redo : undo)();
  });
  byId("progress").querySelector("button").onclick = cancel;
  new ResizeObserver(() => document.body.style.setProperty("--dock", `${byId("dock").offsetHeight}px`)).observe(byId("dock"));
  listenForFiles();
}

async function start() {
  session = await ask("session");
  ({ analysis, screen: place } = session);
  listen();
  if (!session.opened.length) return look({});
  takeIn(session.opened);
  past.length = 0;
  drawControls();
}

start();
