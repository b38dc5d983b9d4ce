// Sorts a table by the column whose heading is pressed: up, down, and back as it was printed.
// A row of class "sub" stays under the row that it belongs to. Undefined cells always go last.
function makeSortable(table) {
  const body = table.tBodies[0];
  const groups = [];
  for (const row of body.rows) {
    if (row.classList.contains("sub") && groups.length) groups.at(-1).push(row);
    else groups.push([row]);
  }
  if (groups.length < 2) return;
  for (const heading of table.tHead.rows[0].cells) {
    if (heading.classList.contains("plot")) continue;
    const button = document.createElement("button");
    button.title = "Sort by this column";
    button.append(...heading.childNodes);
    heading.append(button);
    const numeric = heading.classList.contains("number");
    const key = ([row]) => {
      const cell = row.cells[heading.cellIndex];
      return numeric ? parseFloat(cell.dataset.value) : cell.textContent;
    };
    button.addEventListener("click", () => {
      const sign = { ascending: -1, descending: 0 }[heading.getAttribute("aria-sort")] ?? 1;
      const compare = (a, b) =>
        numeric ? isNaN(a) - isNaN(b) || sign * (a - b) : sign * a.localeCompare(b, "en", { numeric: true });
      body.append(...(sign ? [...groups].sort((a, b) => compare(key(a), key(b))) : groups).flat());
      for (const other of heading.parentNode.cells) other.removeAttribute("aria-sort");
      if (sign) heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    });
  }
}
document.querySelectorAll("table.sortable").forEach(makeSortable);
