// Makes the page's controls. Users' text only ever enters them as text nodes or as values.

const byId = (id) => document.getElementById(id);
const whole = new Intl.NumberFormat("en-US");
const counted = (count, noun) => `${whole.format(count)} ${noun}${count === 1 ? "" : "s"}`;
const isShown = (child) => child !== null && child !== undefined && child !== false;

/** An element, as in `element("p.caption", {title}, "Words")`. Its `key` finds it again after a redrawing. */
function element(kind, properties = {}, ...children) {
  const [tag, ...classes] = kind.split(".");
  const made = document.createElement(tag);
  made.classList.add(...classes.filter(Boolean));
  made.append(...children.flat(Infinity).filter(isShown));
  for (const [name, value] of Object.entries(properties)) {
    if (value === null || value === undefined) continue;
    if (name === "key") made.dataset.key = value;
    else if (name === "role" || name.includes("-")) made.setAttribute(name, value);
    else made[name] = value;
  }
  return made;
}

/** Replaces what a part of the page holds. The focus, any typing and the scrolling stay where they were. */
function fill(id, ...children) {
  const part = byId(id);
  const focused = part.contains(document.activeElement) ? document.activeElement : null;
  const { scrollTop } = part;
  const typed = focused?.isBeingTyped ? focused.value : null;
  if (focused) focused.onchange = focused.onblur = null; // Removing a field would count as leaving it.
  part.replaceChildren(...children.flat(Infinity).filter(isShown));
  part.scrollTop = scrollTop;
  const again = focused && withKey(focused.dataset.key);
  again?.focus({ preventScroll: true });
  if (again && typed !== null) Object.assign(again, { value: typed, isBeingTyped: true });
  if (again?.setSelectionRange && focused.selectionStart !== null) again.setSelectionRange(focused.selectionStart, focused.selectionEnd);
}

const withKey = (key) => [...document.querySelectorAll("[data-key]")].find((each) => each.dataset.key === key);

const button = (key, words, onclick, kind = "", properties = {}) =>
  element(`button.${kind}`, { type: "button", key, onclick: () => onclick(), ...properties }, words);

const hint = (...words) => element("p.help", {}, ...words);

const field = (title, control, help = null) => element("label.setting", {}, element("span", {}, title), control, help && element("small", {}, help));

/** `choices` are [value, words]. Values may be of any kind. */
function menu(key, choices, value, choose, properties = {}) {
  const same = (each) => JSON.stringify(each ?? null) === JSON.stringify(value ?? null);
  const offered = choices.some(([each]) => same(each)) ? choices : [...choices, [value, String(value)]];
  const options = offered.map(([each, words]) => element("option", { selected: same(each) }, words));
  const onchange = ({ target }) => choose(offered[target.selectedIndex][0]);
  return element("select", { key, onchange, ...properties }, options);
}

const named = (names) => names.map((name) => [name, name]);

function tick(key, words, checked, choose, type = "checkbox", name = null) {
  const box = element("input", { type, name, key, checked, onchange: ({ target }) => choose(target.checked) });
  return element("label.tick", {}, box, element("span", {}, words));
}

/** A field whose text is taken on Enter, or when it is left. */
function textField(key, value, take, properties = {}) {
  const { tag = "input", ...others } = properties;
  function finish() {
    if (!made.isBeingTyped) return;
    made.isBeingTyped = false;
    take(made.value.trim());
  }
  const made = element(tag, {
    key,
    value: value ?? "",
    autocomplete: "off",
    spellcheck: false,
    oninput: () => (made.isBeingTyped = true),
    onblur: finish,
    onkeydown(event) {
      if (event.key !== "Enter") return;
      event.preventDefault();
      finish();
    },
    ...others,
  });
  return made;
}

/** A number from `least` to `most`. Where it `mayBeEmpty`, nothing typed is null. */
function numberField(key, value, take, { least = -1e100, most = 1e100, mayBeEmpty = false, ...properties } = {}) {
  function read(text) {
    const isGrouped = /^-?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$/.test(text);
    const number = text ? Number(text.replace(/%$/, "").replaceAll(",", isGrouped ? "" : ".")) : NaN;
    if (!text && mayBeEmpty) take(null);
    else if (number >= least && number <= most) take(number);
    else {
      toast(`“${text}” is not a number${most < 1e100 ? ` from ${least} to ${most}` : ""}.`);
      drawControls();
    }
  }
  return textField(key, value, read, { className: "figure", inputMode: "decimal", ...properties });
}

function tabs(title, choices, current, choose) {
  const tab = ([name, words]) => button(`${title} ${name}`, words, () => choose(name), "tab", { "aria-pressed": name === current });
  return element("div.tabs", { role: "group", "aria-label": title }, choices.map(tab));
}

const unfolded = new Set();

/** Options that are a click away. What they are `set` to shows while they are folded. */
function folded(title, set, ...children) {
  const summary = element("summary", { key: title }, title, set ? element("small", {}, set) : null);
  summary.addEventListener("click", () => unfolded.delete(title) || unfolded.add(title));
  return element("details.options", { open: unfolded.has(title) }, summary, element("div", {}, children));
}

let toastTimer = null;

function toast(words) {
  byId("toast").textContent = words;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (byId("toast").textContent = ""), 1500 + 40 * words.length);
}

/** Puts text on the clipboard, with HTML if there is any. This way needs no permission. */
function copy(text, html = null) {
  function put(event) {
    event.preventDefault();
    event.clipboardData.setData("text/plain", text);
    if (html) event.clipboardData.setData("text/html", html);
  }
  document.addEventListener("copy", put);
  const isCopied = document.execCommand("copy");
  document.removeEventListener("copy", put);
  toast(isCopied ? (html ? "Copied. Paste it into Word or Excel." : "Copied.") : "The browser refused to copy.");
}
