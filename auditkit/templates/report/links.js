// Links each number of the summary to the table that holds it, and marks its cell on arrival.
const NUMBER = /(?<![\p{L}\p{N}_.,/-])[−+]?\d+(?:,\d{3})*(?:\.\d+)?(?![\p{L}\p{N}_]|[.,]\d)/gu;

// Each number in a text, with half a unit of its last digit. "95% CI" gives no result.
function numbersIn(text) {
  return [...text.matchAll(NUMBER)]
    .filter((found) => !/^95\s?% (CI|interval|confidence)/.test(text.slice(found.index)))
    .map((found) => {
      const digits = found[0].replace("−", "-").replaceAll(",", "");
      const places = digits.split(".")[1]?.length ?? 0;
      return { at: found.index, text: found[0], value: Number(digits), slack: places && 0.5 * 10 ** -places };
    });
}

// A count must be equal. A decimal may be rounded, and a sentence may give a fall without its sign.
function isPrintOf(printed, held) {
  if (!printed.slack || !held.slack) return !printed.slack && !held.slack && printed.value === held.value;
  const value = /^[−+]/.test(printed.text) ? held.value : Math.abs(held.value);
  const slack = held.slack < printed.slack ? printed.slack + held.slack : printed.slack / 2;
  return held.slack <= printed.slack && Math.abs(printed.value - value) <= slack * 1.001;
}

function linkSummary(summary) {
  const boxes = [...document.querySelectorAll("main .table[id]")];
  const tables = boxes.map((box) => ({
    box,
    cells: [...box.querySelectorAll("td, .note")].flatMap((cell) =>
      numbersIn(cell.textContent).map((number) => ({ ...number, cell })),
    ),
  }));
  const named = (name) => tables.find(({ box }) => box.dataset.name === name);
  // The tables that the summary is written from come before those that may match by accident.
  const sources = ["headline", "hypotheses", "cohorts"].map(named).filter(Boolean);
  const walker = document.createTreeWalker(summary, NodeFilter.SHOW_TEXT);
  const nodes = [];
  while (walker.nextNode()) nodes.push(walker.currentNode);
  for (const node of nodes) {
    if (node.parentElement.closest("a, svg, header, h1, h2, code, script, button, .table, figure")) continue;
    const text = node.data;
    for (const number of numbersIn(text).reverse()) {
      const [before, after] = [text.slice(0, number.at), text.slice(number.at)];
      const beside = numbersIn(before.split(/\.\s/).at(-1) + after.split(/\.\s/)[0]);
      // A small count stands in many tables, so the rest of its sentence must agree.
      const least = number.slack || number.value >= 10 ? 1 : 3;
      const inParagraph = () => bestCell(number, numbersIn(text), tables, Math.max(least, numbersIn(text).length));
      const found =
        bestCell(number, beside, sources, least) ?? bestCell(number, beside, tables, least) ?? inParagraph();
      // A number that no cell prints is a count of rows, or is worked out from the first table.
      const counted = /^\d+ (candidate|reference|model)/.test(after) ? named("model_specification") : undefined;
      const box = (counted ?? found ?? sources[0])?.box;
      if (!box) continue;
      const digits = node.splitText(number.at);
      digits.splitText(number.text.length);
      const link = element("a", { href: `#${box.id}`, className: "to-table" }, number.text);
      link.title = box.querySelector(".caption").textContent;
      link.addEventListener("click", () => {
        document.querySelector(".found")?.classList.remove("found");
        if (found?.box === box) found.cell.classList.add("found");
      });
      digits.replaceWith(link);
    }
  }
}

// Of the cells that hold a number, the one whose row holds most of its sentence's other numbers.
function bestCell(number, beside, tables, least) {
  let best;
  for (const { box, cells } of tables) {
    for (const { cell } of cells.filter((held) => isPrintOf(number, held))) {
      const row = cells.filter((held) => held.cell.parentNode === cell.parentNode);
      const shared = beside.filter((other) => row.some((held) => isPrintOf(other, held))).length;
      if (shared >= least && shared > (best?.shared ?? 0)) best = { box, cell, shared };
    }
  }
  return best;
}

document.querySelectorAll("#summary").forEach(linkSummary);
