"use strict";
const byText = new Intl.Collator("en", { numeric: true }).compare;
const all = (selector) => Array.from(document.querySelectorAll(selector));
const caseDialog = document.getElementById("case");
const enlargedDialog = document.getElementById("enlarged");

function sortBy(heading) {
  const body = heading.closest("table").tBodies[0];
  const rising = heading.getAttribute("aria-sort") !== "ascending";
  const rows = Array.from(body.rows, (row) => {
    const text = row.cells[heading.cellIndex].textContent.trim();
    const blank = text === "" || text === "–";
    return { row, text, blank, value: Number(text.replace("−", "-").replace("∞", "Infinity").replace("†", "")) };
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

function filterCases() {
  // "left renal" finds left_renal.
  const plain = (text) => text.toLowerCase().replaceAll("_", " ");
  const sought = plain(document.querySelector("#cases input").value).trim();
  const chosen = all("#cases select").filter((select) => select.value);
  const rows = all(".ranked tbody tr");
  for (const row of rows) {
    // The case's name and its findings, so that a number matches no metric's value.
    const words = plain(`${row.cells[1].textContent}\n${row.cells[2].textContent}`);
    const has = (select) => row.dataset[select.dataset.filter].split(" ").includes(select.value);
    row.hidden = !(words.includes(sought) && chosen.every(has));
  }
  document.querySelector("#cases output").value = `${rows.filter((row) => !row.hidden).length} of ${rows.length} cases`;
}

function showIn(dialog, original) {
  const copy = original.cloneNode(true);
  copy.removeAttribute("id");
  dialog.lastElementChild.replaceChildren(copy);
  if (!dialog.open) dialog.showModal();
  dialog.scrollTo(0, 0);
}

// Previous and Next follow the table of cases, as it is sorted and filtered.
function openCase(address) {
  const listed = all(".ranked tbody tr:not([hidden]) a").map((link) => link.hash);
  for (const button of all("[data-step]")) {
    button.value = listed[listed.indexOf(address) + Number(button.dataset.step)] ?? "";
    button.disabled = !button.value;
  }
  showIn(caseDialog, document.querySelector(address));
}

const exported = (button) => button.parentElement.querySelector("code").textContent;

// navigator.clipboard is missing where a logger serves the page over plain HTTP. This works there too.
function copy(button) {
  const fill = (event) => {
    event.clipboardData.setData("text/plain", exported(button));
    event.preventDefault();
  };
  document.addEventListener("copy", fill);
  button.textContent = document.execCommand("copy") ? "Copied" : "Not copied";
  document.removeEventListener("copy", fill);
  setTimeout(() => (button.textContent = "Copy"), 2000);
}

function save(button) {
  const link = document.createElement("a");
  link.href = "data:text/plain;charset=utf-8," + encodeURIComponent(exported(button));
  link.download = button.dataset.save;
  link.click();
}

document.addEventListener("click", (event) => {
  const { target } = event;
  const heading = target.closest(".sortable thead th");
  const link = target.closest("a[href^='#case-']");
  const picture = target.closest(".views, [data-enlarge]");
  if (heading) sortBy(heading);
  if (link && !(event.ctrlKey || event.metaKey || event.shiftKey)) {
    event.preventDefault();
    openCase(link.hash);
  }
  if (picture && !enlargedDialog.open) showIn(enlargedDialog, picture.closest("figure"));
  if (target.matches("[data-step]")) openCase(target.value);
  if (target.matches("[data-copy]")) copy(target);
  if (target.matches("[data-save]")) save(target);
  if (target.matches("dialog")) target.close();
});

document.addEventListener("keydown", (event) => {
  if (event.target.matches("[role=button]") && ["Enter", " "].includes(event.key)) {
    event.preventDefault();
    event.target.click();
  }
});

function follow({ target }) {
  if (target.closest("#cases")) filterCases();
  if (target.name === "spread") for (const each of all("[data-spread]")) each.hidden = each.dataset.spread !== target.value;
}
document.addEventListener("input", follow);
document.addEventListener("change", follow);

// The browser scrolls whatever takes the focus into view, but does not know what the sticky cells cover.
document.addEventListener("focusin", ({ target }) => {
  const cell = target.closest(".scroll :is(th, td)");
  if (!cell || !target.matches(":focus-visible")) return;
  const head = cell.closest("table").tHead;
  const staysLeft = (each) => getComputedStyle(each).left !== "auto";
  const covered = Array.from(head.rows[0].cells).filter(staysLeft).reduce((sum, each) => sum + each.offsetWidth, 0);
  target.style.scrollMarginTop = `${head.contains(cell) ? 0 : head.offsetHeight + 4}px`;
  target.style.scrollMarginLeft = `${staysLeft(cell) ? 0 : covered + 4}px`;
  target.style.scrollMarginBottom = "4px";
  target.scrollIntoView({ block: "nearest", inline: "nearest" });
});

addEventListener("hashchange", () => {
  for (const details of all("details:target")) details.open = true;
});
