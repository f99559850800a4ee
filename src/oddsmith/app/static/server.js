// Talks to the server. Every address is relative, and so carries the token.

const STOPPED = "oddsmith is no longer running. Start it again with “oddsmith app”, and open the new address.";

class Refusal extends Error {
  constructor(message, buttons = []) {
    super(message);
    this.buttons = buttons;
  }
}

async function request(address, options) {
  const response = await fetch(address, options).catch((error) => {
    throw error.name === "AbortError" ? error : new Refusal(STOPPED);
  });
  if (response.status === 403) throw new Refusal(STOPPED);
  if (!response.ok) throw new Refusal((await response.json().catch(() => ({}))).error ?? response.statusText);
  return response;
}

const ask = async (address, options) => (await request(address, options)).json();

/** For each kind of work, its latest request. A newer one aborts it, so a stale result never arrives. */
const running = new Map();

/** Does `job(signal, tell)`, where `tell` shows its progress. It gives null if it was overtaken or cancelled. */
async function latest(kind, job) {
  stop(kind);
  const mine = { controller: new AbortController(), stage: null };
  running.set(kind, mine);
  showProgress();
  const { signal } = mine.controller;
  try {
    const result = await job(signal, (stage) => Object.assign(mine, { stage }) && showProgress());
    return signal.aborted ? null : result;
  } catch (error) {
    if (signal.aborted) return null;
    throw error instanceof Refusal ? error : new Refusal(STOPPED);
  } finally {
    if (running.get(kind) === mine) running.delete(kind);
    showProgress();
  }
}

function stop(kind) {
  running.get(kind)?.controller.abort();
  running.delete(kind);
}

/** Work on the analysis. The server sends lines of progress, and then the result or an error. */
function work(task, more = {}) {
  const body = JSON.stringify({ analysis, screen: { ...place, ...more } });
  return latest(task, async (signal, tell) => {
    const response = await request(`work/${task}`, { method: "POST", body, signal });
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    let rest = "";
    for (let piece = await reader.read(); !piece.done; piece = await reader.read()) {
      const lines = (rest + piece.value).split("\n");
      rest = lines.pop();
      for (const { stage, passes, result, error, buttons } of lines.map((line) => JSON.parse(line))) {
        if (error) throw new Refusal(error, buttons);
        if (result) return result;
        tell(passes > 1 ? `${stage}, ${whole.format(passes)} passes` : stage);
      }
    }
    throw new Refusal(STOPPED);
  });
}

function showProgress() {
  const stage = [...running.values()].find((each) => each.stage)?.stage;
  byId("progress").hidden = !stage;
  byId("progress").querySelector("span").textContent = stage ?? "";
  byId("results").setAttribute("aria-busy", running.has("view") || running.has("table"));
  document.body.toggleAttribute("data-busy", running.size > 0);
}

function upload(file, isBatch) {
  const limit = session.most_uploaded;
  if (file.size > limit) throw new Refusal(`${file.name} is over the limit of ${limit / 2 ** 30} GB for an upload. Name it when you start: oddsmith app FILE`);
  return latest("upload", async (signal, tell) => {
    if (await file.slice(0, 1).arrayBuffer().then(() => false, () => true)) throw new Refusal(`${file.name} can't be read. If it is a folder, zip it first.`);
    tell(`Opening ${file.name}`);
    return ask(`files?name=${encodeURIComponent(file.name)}${isBatch ? "&batch" : ""}`, { method: "POST", body: file, signal });
  });
}

async function download(kind) {
  if (problem?.resume) {
    problem = null;
    drawControls();
  }
  try {
    const made = await work("download", { download: kind });
    if (!made) return;
    element("a", { href: made.address, download: made.name }).click();
    toast(`Downloaded ${made.name}`);
  } catch (refusal) {
    problem = Object.assign(refusal, { resume: () => download(kind) });
    drawControls();
    scrollTo(0, 0);
    byId("notice").querySelector("button")?.focus();
  }
}
