// The view of one target: its scores in every cohort, and its leading features.
const MOST_LISTED = 500;

function decimal(value) {
  if (value === null) return "–";
  const size = Math.abs(value);
  const text = size && size < 0.01 ? value.toPrecision(2) : value.toFixed(size >= 10 ? 1 : 3);
  return text.replace("-", "−");
}


function numberCell(value, text, ...rest) {
  const cell = element("td", { className: "number" }, text, ...rest);
  if (value !== null) cell.dataset.value = value;
  return cell;
}

// A small plot: a line from `from` to `to`, a dot at `at` and a rule at `mark`, on a scale over `all`.
function plotCell(all, { from, to, at, mark, colour }) {
  const known = all.filter((value) => value !== null);
  const [least, most] = [Math.min(...known), Math.max(...known)];
  const place = (value) => (100 * (value - least)) / (most - least || 1);
  const plot = element("div");
  const add = (className, start, end = start) => {
    if (start === null || end === null) return;
    const part = element("span", { className });
    part.style.left = `${place(Math.min(start, end))}%`;
    part.style.color = colour;
    if (start !== end) part.style.width = `${Math.abs(place(end) - place(start))}%`;
    plot.append(part);
  };
  add("rule", mark);
  if (from !== to) add(at === null ? "bar" : "range", from, to);
  add("dot", at);
  return element("td", { className: "plot" }, plot);
}

function tableBlock({ id, title, file, headings, rows, note, csv }) {
  const head = headings.map(([text, className = ""]) => element("th", { scope: "col", className }, text));
  const table = element("table", {}, element("thead", {}, element("tr", {}, ...head)), element("tbody", {}, ...rows));
  const footnote = element("p", { className: "note" }, note);
  const caption = element("p", { className: "caption" }, element("b", {}, title));
  const block = element("div", { className: "table", id }, caption, element("div", { className: "scroll" }, table), footnote);
  makeSortable(table);
  const synthetic = "synthetic" in document.getElementById("targets").dataset;
  const marked = csv.map((row, at) => (synthetic ? [...row, at ? true : "synthetic_data"] : row));
  addSaveButton(footnote, file, title, () => csvOf(marked));
  return block;
}

// The rows of a table that is stored by column. A row without a target serves every target.
function rowsOf(columns, target) {
  const rows = [];
  columns.target.forEach((own, at) => {
    if (own === target || own === null) {
      rows.push(Object.fromEntries(Object.entries(columns).map(([name, values]) => [name, values[at]])));
    }
  });
  return rows;
}

function scoresBlock(data, target, name) {
  const scores = rowsOf(data.scores, target).map((score) => ({ ...data.rows[score.row], ...score }));
  const metrics = [...new Set(scores.map((score) => `${score.metric}: ${score.better} is better.`))];
  const rows = scores.map((score, at) => {
    const { estimate, low, high } = score;
    const alike = scores.filter((other) => other.metric === score.metric);
    const scale = alike.flatMap((other) => [other.estimate, other.low, other.high, other.chance]);
    const follows = scores[at - 1]?.cohort === score.cohort;
    const about = follows && score.evidence === scores[at - 1].evidence ? [] : [score.evidence];
    if (!follows && metrics.length > 1) about.push(score.metric);
    const heading = element("td", {}, follows ? "" : element("b", { className: "cohort" }, score.cohort), score.model);
    if (about.length) heading.append(" ", element("span", { className: "evidence" }, `(${about.join("; ")})`));
    const interval = low === null || high === null ? "" : `(${decimal(low)} to ${decimal(high)})`;
    return element(
      "tr",
      { className: follows ? "sub" : "" },
      heading,
      numberCell(estimate, decimal(estimate), " ", element("span", { className: "aside" }, interval)),
      plotCell(scale, { from: low, to: high, at: estimate, mark: score.chance, colour: score.colour }),
    );
  });
  const absent = [...new Set(data.rows.map((row) => row.cohort))].filter((one) => !scores.some((s) => s.cohort === one));
  return tableBlock({
    id: "target-scores",
    title: `${name}: scores in every cohort`,
    file: `${name} scores`,
    headings: [["Cohort and model"], [`${metrics.length > 1 ? "Score" : scores[0].metric} (95%\u00a0CI)`, "number"], ["", "plot"]],
    rows,
    note: [
      ...metrics,
      scores.some((score) => score.chance !== null) ? "The upright line marks chance." : "",
      data.targets.length > 1 ? "The intervals make no allowance for picking one of many." : "",
      scores.some((score) => score.flattered) ? "The selected model’s score in development does not allow for the choice among models, which flatters it." : "",
      scores.some((score) => score.pooled) ? "Where datasets were held out, a large one counts for more here than in the summary, which gives the mean of their scores." : "",
      absent.length ? `No score in: ${absent.join("; ")}.` : "",
      data.modelsLeftOut ? "The table “metrics” of the study has further models." : "",
    ].join(" "),
    csv: [
      ["target", "cohort", "model", "metric", "estimate", "low", "high", "evidence"],
      ...scores.map((s) => [name, s.cohort, s.model, s.metric, s.estimate, s.low, s.high, s.evidence]),
    ],
  });
}

function featuresBlock(data, target, name) {
  const features = rowsOf(data.features, target);
  if (!features.length) return element("p", { className: "note" }, `This page shows leading features only for a final model, and has none for ${name}.`);
  const scale = [0, ...features.map((feature) => feature.weight)];
  const colour = data.rows.find((row) => row.main)?.colour;
  const blocks = new Set(features.map((feature) => feature.block)).size > 1;
  const cautioned = features.some((feature) => feature.caution);
  const rows = features.map(({ feature, block, weight, caution }) =>
    element(
      "tr",
      {},
      element("td", {}, feature, " ", element("span", { className: "evidence" }, blocks ? `(${block.replaceAll("_", " ")})` : "")),
      numberCell(weight, decimal(weight)),
      plotCell(scale, { from: 0, to: weight, at: null, mark: 0, colour }),
      ...(cautioned ? [element("td", {}, caution)] : []),
    ),
  );
  const weight = data.signed
    ? "A weight is the model’s coefficient for one standard deviation more of the feature."
    : "A weight is a linear model’s coefficient for one standard deviation or, for another model, the fall in its score when the feature is shuffled.";
  return tableBlock({
    id: "target-features",
    title: `${features[0].target === null ? "One model for all" : name}: leading features of ${data.model}`,
    file: `${name} features`,
    headings: [["Feature"], ["Weight", "number"], ["", "plot"], ...(cautioned ? [["Caution"]] : [])],
    rows,
    note: `${weight} It shows what the model leans on, and not what causes the outcome. Even a model of noise has leading features, which often recur in every fold${cautioned ? ": the lack of a caution does not show a feature to be real" : ""}.`,
    csv: [
      ["target", "model", "block", "feature", "weight", "fold_share", "sign_agreement"],
      ...features.map((f) => [name, data.model, f.block, f.feature, f.weight, f.fold_share, f.sign_agreement]),
    ],
  });
}

async function startTargetView(section) {
  const data = JSON.parse(await unpacked(section.querySelector("#target-data")));
  const [search, list, count, view] = ["search", "list", "count", "view"].map((id) => section.querySelector(`#target-${id}`));
  const shownNames = new Map(Object.entries(data.names));
  const names = data.targets.map((target) => shownNames.get(target) ?? target);
  // "sn-38" finds SN38.
  const folded = (text) => text.toLowerCase().replace(/[\s_.-]/g, "");
  const keys = data.targets.map((target, at) => [folded(target), folded(names[at])]);
  const show = () => {
    const at = Number(list.value);
    view.replaceChildren(...(list.value ? [scoresBlock(data, at, names[at]), featuresBlock(data, at, names[at])] : []));
  };
  const find = () => {
    const typed = folded(search.value);
    const tests = [(key) => key === typed, (key) => key.startsWith(typed), (key) => key.includes(typed)];
    const found = [...new Set(tests.flatMap((test) => [...keys.keys()].filter((at) => keys[at].some(test))))];
    list.replaceChildren(...found.slice(0, MOST_LISTED).map((at) => new Option(names[at], at)));
    const counted = (n) => n.toLocaleString("en");
    const all = `${counted(names.length)} ${names.length === 1 ? count.dataset.one : count.dataset.many}`;
    const more = found.length > MOST_LISTED ? ` The first ${MOST_LISTED} are listed: search to find the others.` : "";
    count.textContent = (typed ? `Found ${counted(found.length)} of ${all}.` : `The study scored ${all}.`) + more;
    show();
  };
  search.addEventListener("input", find);
  list.addEventListener("change", show);
  section.querySelector(".picker").hidden = false;
  find();
}

document.querySelectorAll("#targets").forEach(startTargetView);
