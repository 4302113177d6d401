"use strict";

function foldTable(table) {
  const shown = Number(table.dataset.fold ?? Infinity);
  [...table.tBodies[0].rows].forEach((row, place) => (row.hidden = place >= shown));
}

function sortTable(heading) {
  const table = heading.closest("table");
  const figures = heading.classList.contains("figure");
  const rising = heading.ariaSort !== "ascending";
  const words = new Intl.Collator("en", { numeric: true });
  const keyed = [...table.tBodies[0].rows].map((row) => {
    const cell = row.cells[heading.cellIndex];
    return { row, key: figures ? cell.dataset.order : cell.textContent };
  });
  // A blank goes last, whichever way the others run.
  keyed.sort(({ key: a }, { key: b }) =>
    a && b ? (rising ? 1 : -1) * (figures ? a - b : words.compare(a, b)) : !a - !b,
  );
  table.tBodies[0].append(...keyed.map(({ row }) => row));
  for (const other of heading.parentElement.cells) other.ariaSort = null;
  heading.ariaSort = rising ? "ascending" : "descending";
  foldTable(table);
  fitTable(table);
}

// A table that is too wide for the screen becomes a list of rows, with a label on each cell.
function fitTable(table) {
  table.classList.remove("stacked");
  if (table.offsetWidth <= table.parentElement.clientWidth + 1) return;
  table.classList.add("stacked");
  const labels = [...table.tHead.rows[0].cells].map((heading) => heading.textContent);
  for (const cell of table.querySelectorAll("tr:not([hidden]) td")) {
    cell.dataset.label = labels[cell.cellIndex];
  }
}

for (const heading of document.querySelectorAll("th")) {
  heading.addEventListener("click", () => sortTable(heading));
}

for (const button of document.querySelectorAll(".folded button")) {
  button.addEventListener("click", () => {
    const table = button.closest("figure").querySelector("table");
    const firstNew = table.tBodies[0].rows[Number(table.dataset.fold)];
    delete table.dataset.fold;
    foldTable(table);
    button.parentElement.remove();
    fitTable(table);
    // The button is gone, so the keyboard goes on from the first of the new rows.
    firstNew.tabIndex = -1;
    firstNew.focus({ preventScroll: true });
  });
}

const fitTables = () => document.querySelectorAll("table").forEach(fitTable);
addEventListener("resize", fitTables);
fitTables();
