// The figures answer at once. The charts are then drawn in reading order, with the page live in between.

async function start() {
  const explorer = report.explorer && new Explorer(report.explorer);
  const profiler = report.profiler && new Profiler(report.profiler);
  await explorer?.draw();
  for (const element of all(".panel .chart")) {
    await new Promise((resume) => setTimeout(resume));
    await draw(element);
  }
  await profiler?.draw();
  document.body.dataset.drawn = "";
}

// Paper can't be unfolded.
addEventListener("beforeprint", () => {
  const folded = all("details.panel:not([open])");
  for (const each of folded) each.open = true;
  addEventListener("afterprint", () => folded.forEach((each) => (each.open = false)), { once: true });
});

start();
