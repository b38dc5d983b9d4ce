// Saves a table as CSV. A numbered table carries its whole file; any other is written as shown.

// As in the export's files, text that a spreadsheet would run gets an apostrophe before it.
function csvCell(value) {
  if (typeof value !== "string") return value ?? "";
  const runs = /^(\s*[=+\-@＝＋－＠]|[\t\r\n])/.test(value) && !/^-[0-9]+(\.[0-9]+)?([eE][+-]?[0-9]+)?$/.test(value);
  return `"${runs ? "'" : ""}${value.replaceAll('"', '""')}"`;
}

const csvOf = (rows) => rows.map((row) => row.map(csvCell).join(",") + "\n").join("");

function addSaveButton(after, name, title, makeCsv) {
  const button = element("button", { type: "button", className: "tool save" }, "Save as CSV");
  button.setAttribute("aria-label", `Save as CSV: ${title}`);
  button.addEventListener("click", async () => {
    const text = await makeCsv();
    // Without a byte order mark, Excel misreads every letter outside ASCII.
    const file = new Blob([/[^\0-\x7f]/.test(text) ? "\ufeff" : "", text], { type: "text/csv" });
    const download = `${name.replace(/[^\p{L}\p{N}]+/gu, "-").slice(0, 80)}.csv`;
    const link = element("a", { href: URL.createObjectURL(file), download });
    link.click();
    setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
  });
  after.after(button);
}

document.querySelectorAll("main table").forEach((table, position) => {
  const box = table.closest(".table");
  const whole = box?.querySelector('script[type="application/gzip"]');
  const shown = () => csvOf([...table.rows].map((row) => [...row.cells].map((cell) => cell.textContent.trim())));
  const name = box?.id || `${table.closest("section")?.querySelector("[id]")?.id ?? "table"}-${position + 1}`;
  const title = box?.querySelector(".label")?.textContent ?? name;
  addSaveButton(box?.lastElementChild ?? table.closest(".scroll") ?? table, name, title, whole ? () => unpacked(whole) : shown);
});
