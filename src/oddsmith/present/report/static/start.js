// The figures answer at once. The charts are then drawn in reading order, with the page live in between.

async function start() {
  const plot = report.explorer && startExplorer();
  const profiler = report.profiler && new Profiler(report.profiler);
  await plot?.draw();
  for (const element of all(".panel .chart")) {
    await new Promise((resume) => setTimeout(resume));
    await draw(element);
  }
  await profiler?.draw();
  document.body.dataset.drawn = "";
}

/** Paper gets the desktop's layout on any device. Nothing observes sizes while printing, so charts are told. */
function layOut(forPaper) {
  document.body.classList.toggle("paper", forPaper);
  for (const refit of refits) refit();
}

addEventListener("beforeprint", () => {
  // Paper can't be unfolded.
  const folded = all("details:not([open])");
  for (const each of folded) each.open = true;
  addEventListener("afterprint", () => folded.forEach((each) => (each.open = false)), { once: true });
  layOut(true);
});
addEventListener("afterprint", () => layOut(false));
// After Back, a browser may put its own memory of the fields over the state's.
if (report.explorer) addEventListener("pageshow", () => setTimeout(() => change({})));

start();
