// Ties the blanks to their verdicts, opens each step's results once it is tried, and saves the work.

const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const byId = (id) => document.getElementById(id);

// Each blank has an entry of its own, saved at each keystroke. A tab reads them all again before it writes any
// that its learner didn't just type, so a stale one can neither wipe out work nor bring it back.
const prefix = `oddsmith-worksheet:${document.body.dataset.sheet}:`;

function withStorage(use) {
  try {
    return use(localStorage);
  } catch {
    byId("unsaved").hidden = false;
    return null;
  }
}

const save = (name, value) => withStorage((storage) => storage.setItem(prefix + name, JSON.stringify(value)));
const load = (name) => withStorage((storage) => JSON.parse(storage.getItem(prefix + name)));

class Field {
  constructor(control) {
    this.blank = JSON.parse(control.dataset.marking);
    this.control = control;
    this.options = all("input", control);
    this.holder = control.closest("[data-blank]");
    this.note = byId(`${control.id}-note`);
    this.checked = false;
    this.tried = false;
    this.verdict = null;
  }

  restore() {
    const { typed = "", checked = false, tried = false } = load(this.blank.id) ?? {};
    if (String(typed) !== String(this.typed)) this.typed = typed;
    this.checked = checked;
    this.tried = tried;
  }

  get typed() {
    return this.options.length ? this.options.filter((box) => box.checked).map((box) => box.value) : this.control.value;
  }

  set typed(value) {
    if (!this.options.length) this.control.value = value;
    for (const box of this.options) box.checked = value.includes(box.value);
  }

  get isEmpty() {
    return !String(this.typed).trim();
  }

  edited(input) {
    // "None" and the samples exclude each other.
    for (const box of this.options) {
      if (input.checked && box !== input && [box.value, input.value].includes("None")) box.checked = false;
    }
    this.checked = false;
    this.verdict = null;
    this.save();
  }

  check() {
    if (this.isEmpty) return;
    this.checked = true;
    this.mark();
    this.tried ||= this.verdict.state !== "unread";
    this.save();
  }

  mark() {
    this.verdict = this.checked ? mark(this.blank, this.typed, fields) : null;
  }

  save() {
    save(this.blank.id, { typed: this.typed, checked: this.checked, tried: this.tried });
  }

  show() {
    const { state = "", reason = "" } = this.verdict ?? {};
    this.holder.dataset.state = this.note.dataset.state = state;
    this.control.setAttribute("aria-invalid", state === "wrong" || state === "unread");
    this.note.textContent = reason;
    this.note.hidden = !reason;
    for (const echo of all(`[data-echo="${this.blank.id}"]`)) echo.textContent = this.typed;
  }
}

class Step {
  constructor(form) {
    this.form = form;
    this.fields = all("[data-marking]", form).map((control) => new Field(control));
    this.marked = this.fields.filter((field) => field.blank.kind !== "prose");
    this.results = form.querySelector(".results");
    this.reveal = form.querySelector(".reveal");

    form.addEventListener("input", ({ target }) => {
      this.fields.find((field) => field.blank.id === target.name).edited(target);
      this.show();
    });
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      this.check();
    });
    this.reveal.addEventListener("click", () => {
      restore();
      if (!this.untried) this.open();
      showSheet();
      this.results.focus();
    });
  }

  get right() {
    return this.marked.filter((field) => field.verdict?.state === "right").length;
  }

  get untried() {
    return this.fields.filter((field) => !field.tried).length;
  }

  check() {
    restore();
    for (const field of this.fields) field.check();
    // With a wrong answer left, the results wait to be asked for, so that there is room for another try.
    if (!this.untried && this.right === this.marked.length) this.open();
    showSheet();
  }

  restore() {
    for (const field of this.fields) field.restore();
    this.results.hidden = !load(this.results.id);
  }

  open() {
    this.results.hidden = false;
    save(this.results.id, true);
  }

  show() {
    for (const field of this.fields) field.show();
    this.mergeNotes();
    this.reveal.disabled = this.untried > 0;
    this.reveal.hidden = !this.results.hidden;
    for (const spoiler of all(`[data-after="${this.form.id}"]`)) spoiler.hidden = this.results.hidden;
    const right = this.fields.some((field) => field.checked) ? `${this.right} of ${this.marked.length} right. ` : "";
    const left = this.untried ? `${this.untried} to try before the results open.` : "";
    const tally = this.form.querySelector(".tally");
    // A screen reader speaks every rewrite of a status, even an unchanged one.
    if (tally.textContent !== right + left) tally.textContent = right + left;
    showScore();
  }

  // One slip often spoils several cells of a table: its reason is given once, under all of their names.
  mergeNotes() {
    const shown = all(".note[data-name]:not([hidden])", this.form);
    for (const note of shown) {
      const alike = shown.filter((other) => other.textContent === note.textContent);
      note.hidden = note !== alike[0];
      note.dataset.names = alike.map((other) => other.dataset.name).join(", ");
    }
  }
}

const steps = all("form.step").map((form) => new Step(form));
const fields = new Map(steps.flatMap((step) => step.fields).map((field) => [field.blank.id, field]));

// Where saving fails, this tab holds the only copy, and must keep it.
function restore() {
  const learner = load("learner") ?? "";
  if (!byId("unsaved").hidden) return;
  if (byId("learner").value !== learner) byId("learner").value = learner;
  for (const step of steps) step.restore();
}

// A later answer can change the diagnosis of an earlier one, so all are marked again.
function showSheet() {
  for (const field of fields.values()) field.mark();
  for (const step of steps) step.show();
}

function catchUp() {
  restore();
  showSheet();
}

function showScore() {
  const progress = document.querySelector("progress");
  progress.max = steps.reduce((sum, step) => sum + step.marked.length, 0);
  progress.value = steps.reduce((sum, step) => sum + step.right, 0);
  for (const score of all("#score, #total")) score.textContent = `${progress.value} of ${progress.max} right`;
}

catchUp();
addEventListener("storage", catchUp);
addEventListener("pageshow", ({ persisted }) => persisted && catchUp());

byId("learner").addEventListener("input", ({ target }) => save("learner", target.value));
byId("print").addEventListener("click", () => print());
byId("clear").addEventListener("click", () => {
  if (!confirm("Clear every answer on this sheet? This can't be undone.")) return;
  withStorage((storage) => {
    for (const name of Object.keys(storage)) if (name.startsWith(prefix)) storage.removeItem(name);
  });
  location.reload();
});
