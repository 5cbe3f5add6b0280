// Sorts and filters the indexes, and moves through a source with the keyboard. The pages read fine without it.
"use strict";

function percent(covered, total, places) {
  // Rounded down, like every percentage in the report.
  const scale = 10 ** places;
  return `${(total ? Math.floor((covered * 100 * scale) / total) / scale : 100).toFixed(places)}%`;
}

function readRow(element) {
  const cells = [...element.cells];
  const names = cells.filter((cell) => cell.matches(".name")).map((cell) => cell.textContent.toLowerCase());
  const counts = cells.slice(names.length, -1).flatMap((cell) => cell.firstChild.data.split("/").map(Number));
  const [ran, statements, taken, branches, partial, excluded] = counts;
  const share = (covered, total) => (total ? covered / total : 1);
  const cover = share(ran + taken, statements + branches);
  const sortKeys = [...names, share(ran, statements), share(taken, branches), partial, excluded, cover];
  return { element, name: names.join(" "), counts, cover, sortKeys };
}

function showTotal(table, counts) {
  const [ran, statements, taken, branches, partial, excluded] = counts;
  const places = Number(table.dataset.precision);
  const cells = [...table.tFoot.rows[0].cells].slice(1);
  for (const [cell, covered, total] of [[cells[0], ran, statements], [cells[1], taken, branches]]) {
    cell.firstChild.data = `${covered}/${total} `;
    cell.lastChild.textContent = percent(covered, total, places);
  }
  cells[2].textContent = partial;
  cells[3].textContent = excluded;
  cells[4].textContent = percent(ran + taken, statements + branches, places);
  cells[4].style.setProperty("--cover", cells[4].textContent);
}

function setUpIndex(table) {
  const rows = [...table.tBodies[0].rows].map(readRow);
  const wholeTotal = readRow(table.tFoot.rows[0]).counts; // includes the rows that the settings skip
  const form = document.getElementById("filter_container");

  function filter() {
    const wanted = form.elements.filter.value.trim().toLowerCase();
    const hideCovered = form.elements.hide_covered.checked;
    const total = wholeTotal.map(() => 0);
    for (const row of rows) {
      row.element.hidden = !row.name.includes(wanted) || (hideCovered && row.cover === 1);
      if (!row.element.hidden) row.counts.forEach((count, column) => (total[column] += count));
    }
    showTotal(table, wanted || hideCovered ? total : wholeTotal);
  }
  form.addEventListener("input", filter);
  form.addEventListener("submit", (event) => event.preventDefault());
  addEventListener("pageshow", filter); // the browser may have restored the form

  const headings = [...table.tHead.rows[0].cells];
  const byName = new Intl.Collator(undefined, { numeric: true }).compare;
  headings.forEach((heading, column) =>
    heading.addEventListener("click", () => {
      const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
      headings.forEach((other) => other.removeAttribute("aria-sort"));
      heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
      const compare = heading.matches(".name") ? byName : (left, right) => left - right;
      rows.sort((left, right) => sign * compare(left.sortKeys[column], right.sortKeys[column]));
      table.tBodies[0].replaceChildren();
      rows.forEach((row) => table.tBodies[0].append(row.element));
    }),
  );
}

function setUpSource(source) {
  const gaps = []; // the first line of each stretch of missing or partial lines
  let inGap = false;
  for (const line of source.querySelectorAll("p:not(.pln)")) {
    const isGap = line.matches(".mis, .par");
    if (isGap && !inGap) gaps.push(Number(line.id.slice(1)));
    inGap = isGap;
  }
  const current = () => Number(location.hash.slice(2)) || 0;
  const goTo = (line) => line && location.replace(`#t${line}`);
  const actions = {
    j: () => goTo(gaps.find((line) => line > current())),
    k: () => goTo(gaps.findLast((line) => line < current())),
    "]": () => document.getElementById("next").click(),
    "[": () => document.getElementById("previous").click(),
    u: () => document.getElementById("up").click(),
  };
  addEventListener("keydown", (event) => {
    if (!event.metaKey && event.ctrlKey === event.altKey) actions[event.key]?.(); // AltGr sets both
  });
}

document.querySelectorAll("#index table").forEach(setUpIndex);
document.querySelectorAll("#source").forEach(setUpSource);
