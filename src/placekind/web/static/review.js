import { decideAll } from "./bulk.js";
import { categoryOf, choice, offer } from "./categories.js";
import { showContext } from "./context.js";
import { showEvidence } from "./evidence.js";
import * as filters from "./filters.js";
import { $, ask, count, element, inTurn, onKeys, percent, request, say, settings } from "./shared.js";
import { showProgress, watchLearning } from "./status.js";

let view, item;

// `origin` is the row of the queue that a click on the map has left.
const rowAddress = (row, origin) =>
  filters.address(row == null ? "rows" : `rows/${row}`, { ...filters.current(), ...(origin == null ? {} : { origin }) });
const load = async (row, origin) => show(await ask(rowAddress(row, origin)));
const go = (row) => inTurn(() => row() != null && load(row()));

// A category of null skips the row.
async function save(category) {
  const [{ row, decided }, { origin }] = [item, view];
  try {
    show(await ask(rowAddress(row, origin), { category, seen: decided.category }));
  } catch (error) {
    await load(row, origin).catch(() => {}); // It may have been decided in another tab.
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
      if (item.decided.category) return item.is_open ? item.decided.category : null; // A skip keeps it.
      if (item.cannot_tell) throw new Error("This suggestion is only a guess. A accepts it, and S skips the post.");
      return item.predicted_category ?? undefined;
    }),
  k: () => decide(() => item.label ?? undefined),
  s: () => decide(() => null),
  u: () => inTurn(undo),
  c: () => $("category").focus(),
  b: () => inTurn(() => decideAll("Decide all rows that the filters find", filters.current(), null, refresh)),
  n: () =>
    inTurn(() => {
      if (!(item?.namesakes > 1)) return;
      const category = item.decided.category ?? (item.cannot_tell ? null : item.predicted_category) ?? item.label;
      return decideAll(`Every “${item.text.slice(0, 80)}”`, { like: item.row }, category, refresh);
    }),
  "/": () => $("filters").elements.search.focus(),
  arrowup: () => go(() => view.origin ?? view.previous),
  arrowdown: () => go(() => view.origin ?? view.next),
};
for (const rank of [0, 1, 2]) actions[rank + 1] = () => decide(() => item.alternatives[rank]?.[0]);

function listed({ row, text, action, category, predicted_category: predicted, cannot_tell: isGuess, label }) {
  const outcome = action ? `${action}${category ? `: ${category}` : ""}` : isGuess ? "no clue" : predicted;
  const state = [...new Set([action === "kept" ? null : label, outcome])].filter(Boolean).join(" → ");
  const entry = element("li", action ?? "", element("span", "", text || "(no text)"), element("small", "", state));
  entry.id = `row-${row}`;
  entry.onclick = () => go(() => row);
  return entry;
}

function showQueue() {
  const [queue, id] = [$("queue"), `row-${view.origin ?? item?.row}`];
  const [offset, box] = [$(id)?.offsetTop - queue.scrollTop, queue.clientHeight];
  const isPointedAt = queue.matches(":hover") && offset > -$(id)?.offsetHeight && offset < box;
  queue.replaceChildren(...view.queue.map(listed));
  $(id)?.setAttribute("aria-current", "true");
  if ($(id)) queue.scrollTop = $(id).offsetTop - (isPointedAt ? offset : box / 3);
}

// Each key has its place, whether or not the row uses it, so that no button ever moves.
function showChoices() {
  const shown = item;
  const button = (key, category, note, share) => {
    if (!category) return element("div", "choice");
    // A click is for the row that it was aimed at, even if an earlier step has moved on since.
    const made = choice(key, category, note, share, () => decide(() => (item.row === shown.row ? category : undefined)));
    made.setAttribute("aria-pressed", category === shown.decided.category);
    return made;
  };
  const { predicted_category: predicted, confidence, alternatives, label } = item;
  const alternative = (rank, [name, share] = alternatives[rank] ?? []) => button(`${rank + 1}`, name, percent(share), share);
  const note = item.cannot_tell ? "only a guess" : ["accept", percent(confidence)].filter(Boolean).join(", ");
  $("choices").replaceChildren(
    button("a", predicted, note, item.cannot_tell ? 0 : confidence),
    button("k", label, "keep its label"),
    ...[0, 1, 2].map((rank) => alternative(rank)),
  );
}

function showItem() {
  const { position, decided } = item;
  $("about").textContent = [
    `Row ${count(item.row + 1)}`,
    item.id,
    position && `${position.lat.toFixed(5)}, ${position.lon.toFixed(5)}`,
    item.predicted_category && (item.needs_review ? "needs review" : "not flagged"),
    item.suspicion != null && `suspicion ${percent(item.suspicion)}`,
    item.is_drawn && "drawn at random",
    view.origin != null && "opened from the map: ↓ goes back",
  ].filter(Boolean).join(" · ");
  const check = item.is_open ? ", in bulk. Enter confirms it" : "";
  const decision = decided.category ? `Decided: ${decided.category} (${decided.action})${check}` : "Skipped";
  $("decision").textContent = decided.action ? decision : "";
  showChoices();
  showEvidence(item);
  $("namesakes").disabled = item.namesakes < 2;
  $("namesakes").lastChild.textContent = item.namesakes < 2 ? "Same name" : `All ${count(item.namesakes)} of this name`;
  const links = Object.entries(item.links ?? {}).map(([editor, href]) =>
    Object.assign(element("a", "", `Edit in ${editor}`), { href, target: "_blank", rel: "noreferrer" }),
  );
  $("links").replaceChildren(...links);
  showContext(item, item.predicted_category, (row) => inTurn(() => load(row, view.origin ?? item.row)));
}

function show(next) {
  if (item && next.item?.row !== item.row) {
    $("category").value = "";
    for (const panel of document.querySelectorAll("#sheet, #subject, #photos, #evidence")) panel.scrollTop = 0;
  }
  [view, item] = [next, next.item];
  filters.remember(view.origin ?? item?.row);
  showProgress(view.progress);
  $("found").textContent = `${view.position == null ? "" : `${count(view.position + 1)} of `}${count(view.found)} rows`;
  $("nothing").hidden = !!item;
  document.querySelector("main").classList.toggle("empty", !item);
  showQueue();
  if (item) showItem();
}

async function listChoices() {
  const choices = await ask("choices");
  offer(choices.categories);
  filters.offer(choices);
  $("choices").classList.toggle("unlabelled", !choices.label.length);
}

// Through the page, so that a refusal is shown as a message and not saved as the file.
const download = (path) => () =>
  inTurn(async () => {
    const response = await request(path);
    const name = decodeURIComponent(response.headers.get("Content-Disposition").split("''")[1]);
    const href = URL.createObjectURL(await response.blob());
    Object.assign(element("a", ""), { href, download: name }).click();
    if (!settings.places) say(`Keep ${name} in the folder of ${settings.file}, so that its photos are found.`);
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
  const number = ++searches;
  inTurn(() => number === searches && load());
});
inTurn(async () => {
  await listChoices();
  await load(filters.savedRow).catch(() => (filters.set({}), load()));
  watchLearning();
});
