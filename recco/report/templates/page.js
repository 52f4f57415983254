// Users' text reaches the page through textContent alone.
"use strict";

const N_IN_CELL = 6;
const N_RESULTS = 20;
const N_SUGGESTIONS = 5;
const UNPLACED = -1;
const STEPS = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };

// Letters that are no base letter plus an accent, so that decomposing leaves them as they are.
const LETTERS = { æ: "ae", œ: "oe", ø: "o", ß: "ss", đ: "d", ð: "d", þ: "th", ł: "l", ı: "i" };

const data = JSON.parse(document.getElementById("data").textContent);
const items = data.items.map(([id, title, cluster, count, mean, counts, means]) => {
  const words = wordsOf(title);
  // "Matrix, The (1999)" is called "matrix".
  const name = wordsOf(title.replace(/(?<=\S)\s*\(.*\)\s*$/, "").replace(/, (The|An?)$|^(The|An?) /i, ""));
  return { id, title, cluster, count, mean, counts, means, words, name: name.join(""), run: words.join("") };
});

// Without case, accents, apostrophes or punctuation.
function wordsOf(text) {
  return text.replace(/['`´‘’ʼ]/g, "").normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase()
    .replace(/./gu, (letter) => LETTERS[letter] ?? letter).match(/[\p{L}\p{N}]+/gu) ?? [];
}

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function whole(count) {
  return count.toLocaleString("en");
}

function showCell(row, column) {
  for (const cell of document.querySelectorAll(".heat button")) {
    const chosen = Number(cell.dataset.row) === row && Number(cell.dataset.column) === column;
    cell.setAttribute("aria-pressed", chosen);
    cell.tabIndex = chosen ? 0 : -1; // one stop for Tab; the arrow keys do the rest
  }
  const detail = document.getElementById("detail");
  const words = data.blocks[row][column];
  for (const field of detail.querySelectorAll("[data-field]")) {
    field.textContent = words[field.dataset.field];
  }
  const behind = items
    .filter((item) => item.cluster === column && item.counts[row] > 0)
    .sort((first, second) => second.counts[row] - first.counts[row])
    .slice(0, N_IN_CELL);
  detail.querySelector("tbody").replaceChildren(...behind.map((item) => element("tr", {},
    element("th", { scope: "row" }, element("bdi", {}, item.title)),
    ...[whole(item.counts[row]), item.means[row], item.mean].map((text) => element("td", {}, text)),
  )));
  detail.hidden = false;
}

function watchHeatMap(view) {
  const place = (cell) => [Number(cell.dataset.row), Number(cell.dataset.column)];
  view.addEventListener("click", (event) => {
    const cell = event.target.closest("button");
    if (!cell) return;
    showCell(...place(cell));
    // On a phone the panel lies below the map.
    document.querySelector("#detail .figures").scrollIntoView({ block: "nearest" });
  });
  view.addEventListener("keydown", (event) => {
    const isShortcut = event.altKey || event.ctrlKey || event.metaKey || event.shiftKey;
    if (isShortcut || !(event.key in STEPS && event.target.matches("button"))) return;
    event.preventDefault();
    const [row, column] = place(event.target).map((at, axis) => at + STEPS[event.key][axis]);
    const next = view.querySelector(`[data-row="${row}"][data-column="${column}"]`);
    if (!next) return;
    showCell(row, column);
    next.focus();
  });
}

function watchWidth(box) {
  const [sign, scroller] = box.children;
  const update = () => { sign.hidden = scroller.scrollWidth <= scroller.clientWidth + 1; };
  // Showing the sign is itself a change of layout, which an observer must leave to the next frame.
  new ResizeObserver(() => requestAnimationFrame(update)).observe(scroller);
  update();
}

function resultLine(item) {
  const number = data.itemClusters[item.cluster];
  const home = item.cluster === UNPLACED
    ? "Too few ratings"
    : element("a", { href: `#items-${number}` }, `Items ${number}`);
  return element("li", {},
    element("div", {},
      element("bdi", {}, item.title),
      element("small", {}, home, ` · ${whole(item.count)} ratings · mean ${item.mean}`)),
    element("dl", {}, ...item.means.map((mean, row) => element("div", {},
      element("dt", {}, "U", element("span", { className: "wide" }, "sers "), data.users[row]),
      element("dd", {}, mean, element("small", {}, item.counts[row] ? `of ${whole(item.counts[row])}` : "\u00a0"))))),
  );
}

// Whether the first words run together into `run`, as those of "E.T. the Extra-Terrestrial" do.
function opensWith(item, run) {
  return item.run.startsWith(run) && item.words.some((_, last) => item.words.slice(0, last + 1).join("") === run);
}

// The best match first: the name, the id, the opening, whole words, their starts, then any part.
function matchKind(item, typed, words, name) {
  return [
    name !== "" && (item.name === name || item.run === words.join("")),
    item.id.toLowerCase() === typed.toLowerCase(),
    opensWith(item, words.join("")),
    words.length > 0 && words.every((word) => item.words.includes(word)),
    words.length > 0 && words.every((word) => item.words.some((own) => own.startsWith(word))),
    words.length > 0 ? words.every((word) => item.run.includes(word)) : item.title.includes(typed),
  ].indexOf(true);
}

function search(query) {
  const typed = query.trim();
  const words = wordsOf(typed);
  const name = wordsOf(typed.replace(/^(The|An?) /i, "")).join("");
  const found = items
    .map((item) => ({ item, kind: matchKind(item, typed, words, name) }))
    .filter(({ kind }) => kind >= 0)
    .sort((first, second) => first.kind - second.kind); // stable, so the most rated still lead
  const shown = found.slice(0, typed ? N_RESULTS : N_SUGGESTIONS);
  const matches = `${whole(found.length)} match${found.length === 1 ? "" : "es"}`;
  const summary = found.length > shown.length ? `${matches}; the best ${shown.length}` : matches;
  document.getElementById("found").textContent = typed ? summary : "The most rated";
  document.getElementById("results").replaceChildren(...shown.map(({ item }) => resultLine(item)));
}

if (data.blocks.length) {
  document.querySelectorAll(".view").forEach(watchHeatMap);
  showCell(...data.selected);
}
document.querySelectorAll(".scrolling").forEach(watchWidth);
const query = document.getElementById("query");
query.addEventListener("input", () => search(query.value));
search(query.value);
