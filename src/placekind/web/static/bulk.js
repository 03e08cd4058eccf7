// Decide many rows in one step, after a look at them.

import { categoryOf } from "./categories.js";
import { address } from "./filters.js";
import { $, ask, count, inTurn, line, openDialog, request, say, sentences } from "./shared.js";

let filters, choice, done;

async function preview() {
  const how = $("how").value;
  $("for-all").hidden = how !== "category";
  $("confirm").disabled = true;
  const typed = how === "category" && $("for-all").value.trim();
  const category = (typed && (await categoryOf(typed))) || null;
  if (category) $("for-all").value = category;
  const found = await ask(address("bulk/preview", filters), { category, keep: how === "keep" });
  const isReady = how !== "category" || !!category;
  choice = { category, keep: how === "keep", revision: found.revision, rows: found.rows };
  $("preview-note").textContent = sentences(
    isReady && found.categories.map(([name, rows]) => `${count(rows)} ${name}`).join(", "),
    found.left_alone && `${count(found.left_alone)} more stay as they are: they are decided, give no clue, or have nothing to take`,
    found.rows > found.listed.length && `The first ${found.listed.length} are shown`,
  );
  const lines = found.listed.map((row) => line([row.text, row.label, isReady ? row.category : "?"]));
  $("preview-rows").replaceChildren(line(["Row", "Label", "Becomes"], "th"), ...lines);
  $("confirm").textContent = `Decide ${count(found.rows)} ${found.rows === 1 ? "row" : "rows"}`;
  $("confirm").disabled = !(isReady && found.rows);
}

// With no `category`, it starts from each row's suggestion.
export async function decideAll(title, wanted, category, then) {
  [filters, done] = [wanted, then];
  $("preview-title").textContent = title;
  $("how").value = category ? "category" : "accept";
  $("for-all").value = category ?? "";
  await preview();
  openDialog($("preview"));
  $("confirm").focus();
}

$("how").onchange = () => inTurn(preview);
$("for-all").oninput = () => ($("confirm").disabled = true);
$("preview-form").onsubmit = (event) => {
  event.preventDefault();
  inTurn(async () => (await preview(), $("confirm").focus()));
};
$("cancel").onclick = () => $("preview").close();
$("confirm").onclick = () => {
  $("preview").close();
  inTurn(async () => {
    await request(address("bulk", filters), choice);
    await done();
    say(`Decided ${count(choice.rows)} in one step. U takes it back.`);
  });
};
