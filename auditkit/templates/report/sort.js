// Sorts a table by the column whose heading is pressed. Undefined cells always go last.
for (const heading of document.querySelectorAll("table.sortable thead th")) {
  const button = document.createElement("button");
  button.append(...heading.childNodes);
  heading.append(button);
  button.addEventListener("click", () => {
    const body = heading.closest("table").tBodies[0];
    const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    const numeric = heading.classList.contains("number");
    const key = (row) => {
      const cell = row.cells[heading.cellIndex];
      return numeric ? parseFloat(cell.dataset.value) : cell.textContent;
    };
    const compare = (a, b) =>
      numeric ? isNaN(a) - isNaN(b) || sign * (a - b) : sign * a.localeCompare(b, "en", { numeric: true });
    body.append(...[...body.rows].sort((a, b) => compare(key(a), key(b))));
    for (const other of heading.parentNode.cells) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  });
}
// On a narrow screen the contents start folded.
if (matchMedia("(max-width: 62rem)").matches) document.querySelector("nav details")?.removeAttribute("open");
