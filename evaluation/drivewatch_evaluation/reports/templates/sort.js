// Sorts a table by the column whose button is pressed. A cell with a `data-value` sorts by that number.
for (const button of document.querySelectorAll("th button")) {
  button.addEventListener("click", () => {
    const heading = button.closest("th"), body = heading.closest("table").tBodies[0];
    const first = heading.classList.contains("number") ? "descending" : "ascending";
    const order = heading.ariaSort ? (heading.ariaSort === "ascending" ? "descending" : "ascending") : first;
    for (const other of heading.parentNode.children) other.ariaSort = other === heading ? order : null;
    const names = new Intl.Collator(undefined, { numeric: true }), sign = order === "ascending" ? 1 : -1;
    const compare = (a, b) => "value" in a.dataset ? a.dataset.value - b.dataset.value : names.compare(a.textContent, b.textContent);
    body.append(...[...body.rows].sort((a, b) => sign * compare(a.cells[heading.cellIndex], b.cells[heading.cellIndex])));
  });
}
