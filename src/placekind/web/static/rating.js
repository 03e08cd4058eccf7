import { showContext } from "./context.js";
import { $, ask, categoryName, element, inTurn, line, onKeys, say, settings } from "./shared.js";

const QUESTIONS = ["Correct", `Coherent with the ${settings.places ? "name and surroundings" : "text and photo"}`];
const HEADINGS = ["Method", "Rows", "Raters", "Accuracy, %", "Agreement", "Coherence, %", "Agreement"];
const drafts = new Map(); // The ticks of rows that were left without saving.
let item, rater;

const address = (position = -1) => `rows?${new URLSearchParams({ rater, position })}`;
const boxes = () => [...$("choices").querySelectorAll("input")];
const ticks = () => [$("none"), ...boxes()].map((box) => box.checked);

function prediction(category, rank) {
  const questions = QUESTIONS.map((question, number) => {
    const box = Object.assign(document.createElement("input"), { type: "checkbox" });
    box.onchange = () => ($("none").checked = false);
    return element("label", "", element("kbd", "", `${2 * rank + number + 1}`), box, question);
  });
  return element("div", "prediction", categoryName(category), ...questions);
}

function showScores(scores) {
  const lines = scores.map((method) => line(Object.values(method).map((cell) => `${cell ?? "–"}`)));
  $("scores-table").replaceChildren(line(HEADINGS, "th"), ...lines);
}

function show(next) {
  if (item) drafts.set(item.number, ticks());
  item = next.scores ? null : next;
  $("start").hidden = true;
  $("scores").hidden = !!item;
  $("work").hidden = !item;
  $("progress").textContent = item ? `${rater}: ${item.number + 1} of ${item.rows}` : "";
  if (!item) return showScores(next.scores);
  $("choices").replaceChildren(...item.categories.map(prediction));
  const stored = item.marks.flatMap((marks) => marks ?? [0, 0]);
  const shown = drafts.get(item.number) ?? [item.marks[0] && !stored.some(Boolean), ...stored];
  [$("none"), ...boxes()].forEach((box, number) => (box.checked = !!shown[number]));
  $("save").lastChild.textContent = item.number + 1 === item.rows ? "Save and finish" : "Save";
  showContext(item);
}

// A click is for the row that it was `aimedAt`, even if an earlier step has moved on since.
const save = (aimedAt) =>
  inTurn(async () => {
    if (!item || (aimedAt && aimedAt !== item)) return;
    if (!ticks().includes(true)) return say("Tick what is true, or “None of these”.");
    const marks = item.categories.map((_, rank) => ticks().slice(1 + 2 * rank, 3 + 2 * rank));
    show(await ask(address(item.number), marks));
  });

const back = () => inTurn(async () => item?.number && show(await ask(address(item.number - 1))));

$("start").onsubmit = (event) => {
  event.preventDefault();
  rater = $("rater").value.trim();
  $("rater").blur();
  if (rater) inTurn(async () => show(await ask(address())));
};
$("none").onchange = () => boxes().forEach((box) => (box.checked = false));
$("save").onclick = () => save(item);
$("back").onclick = back;
const tick = (number) => [number, () => inTurn(() => [$("none"), ...boxes()][number]?.click())];
onKeys({ enter: save, u: back, ...Object.fromEntries([0, 1, 2, 3, 4].map(tick)) });
