import { decideAll } from "./bulk.js";
import { categoryOf, choice, offer } from "./categories.js";
import { showContext } from "./context.js";
import * as filters from "./filters.js";
import { watchLearning } from "./learning.js";
import { $, ask, count, element, inTurn, line, onKeys, percent, request, say, settings } from "./shared.js";

let view, item;

const load = async (row) => show(await ask(filters.address(row == null ? "rows" : `rows/${row}`)));
const go = (row) => inTurn(() => row() != null && load(row()));

// A category of null skips the row.
async function save(category) {
  const { row, decided } = item;
  try {
    show(await ask(filters.address(`rows/${row}`), { category, seen: decided.category }));
  } catch (error) {
    await load(row).catch(() => {}); // It may have been decided in another tab.
    throw error;
  }
  $("category").value = "";
  watchLearning();
  if (view.open) return;
  const skipped = view.progress.skipped ? ` ${count(view.progress.skipped)} were skipped.` : "";
  say(`No row is left to decide here.${skipped} Export the table when you are ready.`);
}

// `choose` runs only in its turn. It gives what `save` takes, or undefined to do nothing.
const decide = (choose) =>
  inTurn(async () => {
    const category = item ? choose() : undefined;
    if (category !== undefined) await save(category);
  });

async function undo() {
  const { undone, ...next } = await ask(filters.address("undo"), {});
  show(next);
  watchLearning();
  if (undone > 1) say(`Took back ${count(undone)} decisions.`);
}

const refresh = async () => (await load(), watchLearning(), listChoices());
const actions = {
  a: () => decide(() => item.predicted_category ?? undefined),
  enter: () =>
    decide(() => {
      if (!item.decided.category) return item.predicted_category ?? undefined;
      return item.is_open ? item.decided.category : null; // A skip leaves a decision as it is.
    }),
  k: () => decide(() => item.label ?? undefined),
  s: () => decide(() => null),
  u: () => inTurn(undo),
  c: () => $("category").focus(),
  b: () => inTurn(() => decideAll("Decide all rows that the filters find", filters.current(), null, refresh)),
  n: () =>
    inTurn(() => {
      if (!(item?.namesakes > 1)) return;
      const category = item.decided.category ?? item.predicted_category ?? item.label;
      return decideAll(`Every “${item.text.slice(0, 80)}”`, { like: item.row }, category, refresh);
    }),
  "/": () => $("filters").elements.search.focus(),
  arrowup: () => go(() => view.previous),
  arrowdown: () => go(() => view.next),
};
for (const rank of [0, 1, 2]) actions[rank + 1] = () => decide(() => item.alternatives[rank]?.[0]);

function section(title, findings, cells, className = "evidence") {
  const lines = findings.map((found) => line(cells(found)));
  return lines.length ? [element("h2", "", title), element("table", className, ...lines)] : [];
}

function listed({ row, text, action, category, prediction, label }) {
  const entry = element("li", action ?? "", element("span", "", text || "(no text)"));
  const state = action ? `${action}${category ? `: ${category}` : ""}` : (prediction ?? label ?? "");
  entry.append(element("small", "", state));
  if (row === item.row) entry.setAttribute("aria-current", "true");
  entry.onclick = () => go(() => row);
  return entry;
}

function showProgress({ progress: { rows, done, flagged, skipped, random }, found, position }) {
  $("progress").textContent = [
    `${count(done)} of ${count(rows)} done`,
    `${count(flagged)} flagged left`,
    skipped && `${count(skipped)} skipped`,
    random.rows && `${count(random.right)} of ${count(random.rows)} random rows were right`,
  ].filter(Boolean).join(", ");
  $("found").textContent = `${position == null ? "" : `${count(position + 1)} of `}${count(found)} rows`;
}

function showChoices() {
  const shown = item;
  const button = (key, category, note, share) => {
    // A click is for the row that it was aimed at, even if an earlier step has moved on since.
    const own = choice(key, category, note, share, () => decide(() => (item.row === shown.row ? category : undefined)));
    own.setAttribute("aria-pressed", category === shown.decided.category);
    return own;
  };
  const { predicted_category: predicted, confidence, alternatives, label } = item;
  $("choices").replaceChildren(
    ...(predicted ? [button("a", predicted, `accept, ${percent(confidence)}`, confidence)] : []),
    ...alternatives.slice(0, 3).map(([name, share], rank) => button(`${rank + 1}`, name, percent(share), share)),
    ...(label ? [button("k", label, "keep its label")] : []),
  );
}

function showItem() {
  const { place, decided } = item;
  $("about").textContent = [
    `Row ${count(item.row + 1)}`,
    item.id,
    place && `${place.lat.toFixed(5)}, ${place.lon.toFixed(5)}`,
    item.predicted_category && (item.needs_review ? "needs review" : "not flagged"),
    item.suspicion != null && `suspicion ${percent(item.suspicion)}`,
    item.text_photo_disagree && "text and photo disagree",
    item.is_drawn && "drawn at random",
  ].filter(Boolean).join(" · ");
  $("tags").textContent = (item.tags ?? []).map((tag) => `#${tag}`).join(" ");
  $("decision").hidden = !decided.action;
  const check = item.is_open ? ", in bulk. Enter confirms it" : "";
  $("decision").textContent = decided.category ? `Decided: ${decided.category} (${decided.action})${check}` : "Skipped";
  showChoices();
  $("namesakes").hidden = item.namesakes < 2;
  $("namesakes").replaceChildren(element("kbd", "", "N"), `All ${count(item.namesakes)} of this name`);
  $("evidence").replaceChildren(
    ...section("Telling parts", item.parts, (p) => [p.part, p.category, `${p.agree} of ${p.total}`]),
    ...section("Similar", item.similar, (s) => [s.text, s.category, `${percent(s.likeness)} alike`]),
    ...section("Neighbours", item.neighbours, (n) => [n.text, n.category, `${n.metres} m`]),
    ...section("Columns", item.cells, (cell) => cell, "evidence cells"),
  );
  const links = Object.entries(item.links ?? {}).map(([editor, href]) =>
    Object.assign(element("a", "", `Edit in ${editor}`), { href, target: "_blank", rel: "noreferrer" }),
  );
  $("links").replaceChildren(...links);
  showContext(item, item.predicted_category, (row) => go(() => row));
}

function show(next) {
  if (item && next.item?.row !== item.row) $("category").value = "";
  [view, item] = [next, next.item];
  filters.remember(item?.row);
  showProgress(view);
  $("nothing").hidden = !!item;
  $("row").hidden = $("context").hidden = !item;
  $("queue").replaceChildren(...view.queue.map(listed));
  const own = $("queue").querySelector("[aria-current]");
  if (own) $("queue").scrollTop = own.offsetTop - $("queue").clientHeight / 3;
  if (item) showItem();
}

async function listChoices() {
  const choices = await ask("choices");
  offer(choices.categories);
  filters.offer(choices);
}

// Through the page, so that a refusal is shown as a message and not saved as the file.
const download = (path) => () =>
  inTurn(async () => {
    const response = await request(path);
    const name = decodeURIComponent(response.headers.get("Content-Disposition").split("''")[1]);
    const href = URL.createObjectURL(await response.blob());
    Object.assign(element("a", ""), { href, download: name }).click();
  });

$("correct").onsubmit = (event) => {
  event.preventDefault();
  const typed = $("category").value.trim();
  if (!typed) return;
  $("category").blur();
  inTurn(async () => {
    const category = await categoryOf(typed);
    if (!category) return $("category").focus();
    await save(category);
    await listChoices();
  });
};
$("category").onkeydown = (event) => {
  if (event.key === "Escape") event.target.blur();
};
const buttons = { skip: "s", undo: "u", bulk: "b", namesakes: "n", previous: "arrowup", next: "arrowdown" };
for (const [id, key] of Object.entries(buttons)) $(id).onclick = actions[key];
for (const id of ["export", "maproulette"]) $(id).onclick = download(id);
$("maproulette").hidden = !settings.places;
$("file").textContent = settings.file;
onKeys(actions);

let searches = 0; // While one waits its turn, typing on makes it needless.
filters.onChange(() => {
  const own = ++searches;
  inTurn(() => own === searches && load());
});
inTurn(async () => {
  await listChoices();
  await load(filters.savedRow).catch(() => (filters.set({}), load()));
  watchLearning();
});
