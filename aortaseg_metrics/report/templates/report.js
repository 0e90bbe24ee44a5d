"use strict";
const byText = new Intl.Collator("en", { numeric: true }).compare;

function sortBy(heading) {
  const table = heading.closest("table");
  const body = table.tBodies[0];
  const rising = heading.getAttribute("aria-sort") !== "ascending";
  const rows = Array.from(body.rows, (row) => {
    const text = row.cells[heading.cellIndex].textContent.trim();
    const blank = text === "" || text === "–";
    return { row, text, blank, value: Number(text.replace("−", "-").replace("∞", "Infinity")) };
  });
  const numeric = rows.every((each) => each.blank || !Number.isNaN(each.value));
  const order = (a, b) => (numeric ? (a.value > b.value) - (a.value < b.value) : byText(a.text, b.text));
  // Cells without a value come last either way.
  rows.sort((a, b) => a.blank - b.blank || (rising ? order(a, b) : order(b, a)));
  for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", rising ? "ascending" : "descending");
  body.replaceChildren();
  for (const { row } of rows) body.append(row);
}

function save(button) {
  const link = document.createElement("a");
  link.href = "data:text/plain;charset=utf-8," + encodeURIComponent(button.nextElementSibling.textContent);
  link.download = button.dataset.save;
  link.click();
}

document.addEventListener("click", ({ target }) => {
  const heading = target.closest(".sortable th");
  if (heading) sortBy(heading);
  if (target.dataset.save) save(target);
});

// A link to a case's row, or to the rules, opens what it points at.
addEventListener("hashchange", () => {
  const details = document.querySelector("details:target, tr:target details");
  if (details) details.open = true;
});
