import { $, ask, element, inTurn, onKeys, say, settings, showContext } from "./shared.js";

let item;
const percent = (share) => (share == null ? "" : `${Math.round(100 * share)}%`);
const count = (number) => number.toLocaleString("en");

const go = (position) =>
  inTurn(async () => {
    const wanted = position();
    if (wanted >= 0 && wanted < item.progress.rows) show(await ask(`rows/${wanted}`));
  });

// `choose` runs only in its turn. It gives a category, null to skip, or undefined to do nothing.
const decide = (choose) =>
  inTurn(async () => {
    const category = choose();
    if (category !== undefined) show(await ask(`rows/${item.position}`, { category }));
  });

const actions = {
  a: () => decide(() => item.predicted_category),
  k: () => decide(() => item.category ?? undefined),
  s: () => decide(() => null),
  u: () => inTurn(async () => show(await ask("undo", {}))),
  c: () => $("category").focus(),
  arrowup: () => go(() => item.position - 1),
  arrowdown: () => go(() => item.position + 1),
};
for (const rank of [0, 1, 2]) actions[rank + 1] = () => decide(() => item.alternatives[rank]?.[0]);

function choice(key, category, note, share) {
  const button = element("button", "choice", element("kbd", "", key.toUpperCase()));
  button.append(element("b", "", category), element("span", "note", note));
  button.style.setProperty("--share", percent(share ?? 0));
  button.onclick = actions[key];
  return button;
}

function evidence(title, findings, cells) {
  const lines = findings.map((found) =>
    element("tr", "", ...cells(found).map((cell) => element("td", "", cell))),
  );
  return lines.length ? [element("h2", "", title), element("table", "evidence", ...lines)] : [];
}

function listed({ position, text, action, category }) {
  const line = element("li", action ?? "", element("span", "", text || "(no text)"));
  line.append(element("small", "", action ? `${action}${category ? `: ${category}` : ""}` : ""));
  if (position === item.position) line.setAttribute("aria-current", "true");
  line.onclick = () => go(() => position);
  return line;
}

function show(next) {
  item = next;
  const { rows, flagged, decided } = item.progress;
  const done = Object.values(decided).reduce((sum, part) => sum + part, 0);
  $("progress").textContent = `${count(done)} of ${count(rows)} done, ${count(flagged)} flagged`;
  $("queue").replaceChildren(...item.queue.map(listed));
  const doubt = item.suspicion == null ? [] : [`suspicion ${percent(item.suspicion)}`];
  const flag = item.needs_review ? "needs review" : "not flagged";
  $("about").textContent = [`Row ${count(item.row + 1)}`, flag, ...doubt].join(" · ");
  $("choices").replaceChildren(
    choice("a", item.predicted_category, `accept, ${percent(item.confidence)}`, item.confidence),
    ...item.alternatives
      .slice(0, 3)
      .map(([name, share], rank) => choice(`${rank + 1}`, name, percent(share), share)),
    ...(item.category ? [choice("k", item.category, "keep its label")] : []),
  );
  $("evidence").replaceChildren(
    ...evidence("Telling parts", item.parts, (p) => [p.part, p.category, `${p.agree} of ${p.total}`]),
    ...evidence("Similar", item.similar, (s) => [s.text, s.category, `${percent(s.likeness)} alike`]),
    ...evidence("Neighbours", item.neighbours, (n) => [n.text, n.category, `${n.metres} m`]),
  );
  showContext(item, item.predicted_category);
  if (item.finished) say("Every row has a decision. Export the table when you are ready.");
}

async function listCategories() {
  const names = await ask("categories");
  $("categories").replaceChildren(...names.map((name) => new Option(name, name)));
}

$("correct").onsubmit = (event) => {
  event.preventDefault();
  const typed = $("category").value.trim();
  if (!typed) return;
  $("category").value = "";
  $("category").blur();
  decide(() => typed);
  inTurn(listCategories);
};
$("category").onkeydown = (event) => {
  if (event.key === "Escape") event.target.blur();
};
$("skip").onclick = actions.s;
$("undo").onclick = actions.u;
$("file").textContent = settings.file;
onKeys({ ...actions, enter: actions.a });
inTurn(listCategories);
inTurn(async () => show(await ask("rows")));
