// Images: which labels to keep, and which pixels to predict from.

let keeping = null; // The labels that are ticked, until they are applied.
let cursor = null; // The pixel under the pointer or the keyboard, counted from 1.

const picture = ({ address, caption }) => element("img", { src: address, alt: caption, draggable: false });

function imagesHeading(title) {
  return element("div.heading", {}, title, hint(`${counted(table.rows, "image")} of ${table.images.shape.join(" × ")} pixels`));
}

function gallery() {
  const row = ({ name, count, pictures }) =>
    element("div.samples", {}, element("p", {}, element("b", {}, name), element("small", {}, counted(count, "image"))), pictures.map(picture));
  return table.images.labels.map(row);
}

function keepingPanel() {
  const { labels, has_labels: hasLabels } = table.images;
  if (!hasLabels) {
    return element("div.group", {}, element("h2", {}, "These images need labels"), hint("Drop the file of their labels on the page."), button("labels", "Choose that file", () => chooseFiles(), "primary"));
  }
  const names = labels.map(({ name }) => name);
  const ticked = (keeping ?? []).filter((name) => names.includes(name));
  const choose = (name) => (isTicked) => {
    keeping = names.filter((each) => (each === name ? isTicked : ticked.includes(each)));
    drawControls();
  };
  function keep(kept, to) {
    keeping = null;
    edit((next) => {
      next.source.keep = kept;
      if (next.outcome === null && table.rows >= FEWEST_TO_SPLIT / 5) next.rows.split = [60, 20, 20];
      const left = kept.length ? kept : names;
      Object.assign(next, { outcome: "label", event: to && left.length === 2 ? left[1] : null });
      next.models.forEach(dropRule);
    }, to);
  }
  const { keep: kept } = analysis.source;
  const isChoosing = names.length > 2;
  const words = ticked.length > 1 ? `Keep ${ticked.length === 2 ? ticked.join(" and ") : `these ${ticked.length}`}` : `Use ${isChoosing ? `all ${names.length}` : names.join(" and ")}`;
  return element("div.group", {},
    element("h2", {}, "Which labels do you want to tell apart?"),
    isChoosing && [hint("Two make the simplest start."), element("div.keeping", {}, names.map((name) => tick(`keep ${name}`, name, ticked.includes(name), choose(name))))],
    button("keep", words, () => keep(ticked.length ? ticked : kept, { step: "model" }), "primary", { disabled: ticked.length === 1 }),
    kept.length > 0 && button("keep all", "Bring back the other labels", () => keep([])));
}

function usePixels(columns, penalty = null) {
  edit((_, candidate) => Object.assign(candidate, { terms: columns.map((column) => ({ column, shape: "plain" })), interactions: [], formula: null, penalty }));
}

const useAllPixels = () => usePixels(["pixel"], "ridge");

function pixelControls() {
  const [height, width, channels = 1] = table.images.shape;
  const used = model().terms.map(({ column }) => column);
  const single = used.filter((column) => column !== "pixel");
  const nameOf = (pixel) => `pixel_${(pixel - 1) * channels + 1}`;
  const pick = (pixel, adds) => usePixels([...new Set([...(adds ? single : []), nameOf(pixel)])]);
  function position(pixel) {
    const row = Math.floor((pixel - 1) / width);
    return `left: ${(100 * ((pixel - 1) % width)) / width}%; top: ${(100 * row) / height}%; width: ${100 / width}%; height: ${100 / height}%`;
  }
  function pointAt(pixel) {
    cursor = pixel;
    for (const mark of document.querySelectorAll(".mean .cursor")) mark.style = position(pixel);
    byId("pixel-name").textContent = nameOf(pixel);
  }
  function under({ currentTarget, clientX, clientY }) {
    const box = currentTarget.getBoundingClientRect();
    const along = (share, count) => Math.max(0, Math.min(count - 1, Math.floor(share * count)));
    return along((clientY - box.top) / box.height, height) * width + along((clientX - box.left) / box.width, width) + 1;
  }
  const middle = Math.floor(height / 2) * width + Math.ceil(width / 2);
  function onkeydown(event) {
    const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -width, ArrowDown: width }[event.key];
    if (step) pointAt(Math.max(1, Math.min(width * height, (cursor ?? middle) + step)));
    else if (event.key === "Enter" || event.key === " ") pick(cursor ?? middle, event.shiftKey);
    else return;
    event.preventDefault();
  }
  const marks = () => single.map((column) => element("i.used", { style: position(Math.ceil(Number(column.slice(6)) / channels)) }));
  const mean = (each, number) =>
    element("figure", {},
      element("div.mean", {
        key: `mean ${number}`, tabIndex: 0, role: "application", "aria-label": `${each.caption}. Arrow keys move, and Enter picks the pixel.`,
        onkeydown, onpointermove: (event) => pointAt(under(event)), onclick: (event) => pick(under(event), event.shiftKey),
      }, picture(each), marks(), element("i.cursor", { style: position(cursor ?? middle) })),
      element("figcaption", {}, each.caption));
  const best = ranking?.terms[0]?.term;
  return element("div.group", {},
    element("div.titled", {}, element("h2", {}, "Pixels"), element("code", { id: "pixel-name", role: "status" }, used.length === 1 ? used[0] : "")),
    hint(ranking ? "Click one to predict from it alone. Shift adds another." : "Averaging the images…"),
    element("div.means", {}, (ranking?.means ?? []).map(mean)),
    element("div.row", {},
      button("best pixel", "The best one", () => usePixels([best]), "", { disabled: !best }),
      button("all pixels", "All the pixels", useAllPixels, "", { "aria-pressed": used.includes("pixel") })));
}
