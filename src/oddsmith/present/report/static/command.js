// The command that repeats or saves what the page shows.

/** The report's own rule keeps its reason and guarantee. At another prevalence it might choose other lines. */
const repeatsOwnRule = () => hasOwnLines(state) && (state.prevalence === explorer.command.prevalence || isGuaranteed());

/** The lines as the rule that gives just them. */
const linesRule = ({ stop, review }) => explorer.texts[stop] + (review === null ? "" : `, review ${explorer.texts[review]}`);

function commandText() {
  const { words, call, own, stem } = explorer.command;
  const { stop, review, prevalence } = state;
  const options = Object.entries({ ...(own && repeatsOwnRule() ? own : { rule: linesRule(state) }), prevalence });
  const given = options.filter(([, value]) => value !== null);
  const file = stem && `${stem}-${titleOf(stop)}${review === null ? "" : `-review-${titleOf(review)}`}.json`.replaceAll("-logit ", "-logit").replaceAll(" points", "-points");
  if (words) {
    const flags = given.flatMap(([name, value]) => [`--${name}`, String(value)]);
    return [...words, ...flags, ...(file ? ["--save", file] : [])].map(shellWord).join(" ");
  }
  const keywords = given.map(([name, value]) => (name === "rule" ? "" : `${name}=`) + JSON.stringify(value));
  const chosen = `${call}(${keywords.join(", ")})`;
  if (!file) return chosen;
  return `${repeatsOwnRule() ? "model" : chosen}.save(${JSON.stringify(file)})`;
}

/** Double quotes serve in every shell, Windows' too, unless the word holds something that they let through. */
function shellWord(word) {
  if (/^[\w./:=+-]+$/.test(word)) return word;
  return /["$`\\!]/.test(word) ? `'${word.replaceAll("'", "'\\''")}'` : `"${word}"`;
}

function commandRemark() {
  const { words, stem, remark, prevalence } = explorer.command;
  const remarks = [];
  if (isGuaranteed()) remarks.push(`It keeps the ${state.review === null ? "" : "review band and the "}guarantee.`);
  else if (explorer.guaranteed && !hasOwnLines(state)) remarks.push("A moved line has no guarantee, so the result will claim none.");
  else if (explorer.guaranteed) remarks.push("At another event rate there is no guarantee, so the result will claim none.");
  if (!words && stem && repeatsOwnRule() && state.prevalence !== prevalence) {
    remarks.push("The event rate set here changes no decision, and is not saved.");
  }
  return [...remarks, remark].join(" ").trim();
}
