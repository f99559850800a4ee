
// This follows the report's own scripts, in one function with them. It is how the app starts and stops them.

let isOver = false;

async function drawAll(plot, profiler) {
  await plot?.draw();
  for (const element of all("#results .panel .chart")) {
    await new Promise((resume) => setTimeout(resume));
    if (isOver) return;
    await draw(element);
  }
  await profiler?.draw();
}

return {
  /** `moved` is given the lines as a rule, or null while they are the model's own. */
  start(moved, split) {
    // Room is kept for each chart, so that nothing jumps as they are drawn.
    for (const element of all("#results .chart")) {
      element.style.minHeight = `${element.dataset.height ?? report.charts[element.dataset.chart].height}px`;
    }
    if (explorer && splitNamed(split)) state = { ...state, split };
    const plot = explorer && startExplorer();
    if (plot) onState(() => moved(hasOwnLines(state) ? null : linesRule(state)));
    return drawAll(plot, report.profiler && new Profiler(report.profiler));
  },
  split: () => (state?.split === opening?.split ? null : state.split),
  end() {
    isOver = true;
    for (const release of releases) release();
  },
};
