import { showContext } from "./context.js";
import { $, ask, element, inTurn, line, onKeys, settings } from "./shared.js";

const QUESTIONS = ["Correct", `Coherent with the ${settings.places ? "name and surroundings" : "text and photo"}`];
const HEADINGS = ["Method", "Rows", "Raters", "Accuracy, %", "Agreement", "Coherence, %", "Agreement"];
let item, rater;

const address = (path) => `${path}?${new URLSearchParams({ rater })}`;
const boxes = () => [...$("choices").querySelectorAll("input")];

function prediction(category, rank) {
  const questions = QUESTIONS.map((question, number) => {
    const box = Object.assign(document.createElement("input"), { type: "checkbox" });
    box.checked = !!item.marks[rank]?.[number];
    return element("label", "", element("kbd", "", `${2 * rank + number + 1}`), box, question);
  });
  return element("div", "prediction", element("b", "", category), ...questions);
}

function showScores(scores) {
  const lines = scores.map((method) => line(Object.values(method).map((cell) => `${cell ?? "–"}`)));
  $("scores-table").replaceChildren(line(HEADINGS, "th"), ...lines);
}

function show(next) {
  $("start").hidden = true;
  $("scores").hidden = !next.scores;
  $("work").hidden = !!next.scores;
  $("progress").textContent = next.scores ? "" : `${rater}: ${next.position + 1} of ${next.rows}`;
  item = next;
  if (next.scores) return showScores(next.scores);
  $("scores-table").replaceChildren();
  $("choices").replaceChildren(...item.categories.map(prediction));
  showContext(item);
}

// A click is for the row that it was `aimedAt`, even if an earlier step has moved on since.
const save = (aimedAt) =>
  inTurn(async () => {
    if (!item?.categories || (aimedAt && aimedAt !== item)) return;
    const ticks = boxes().map((box) => box.checked);
    const marks = item.categories.map((_, rank) => ticks.slice(2 * rank, 2 * rank + 2));
    show(await ask(address(`rows/${item.position}`), { marks }));
  });

const back = () =>
  inTurn(async () => {
    if (!item?.position) return;
    show(await ask(address(`rows/${item.position - 1}`)));
  });

$("start").onsubmit = (event) => {
  event.preventDefault();
  rater = $("rater").value.trim();
  $("rater").blur();
  if (rater) inTurn(async () => show(await ask(address("rows"))));
};
$("save").onclick = () => save(item);
$("back").onclick = $("last").onclick = back;
const tick = (number) => [number + 1, () => inTurn(() => boxes()[number]?.click())];
onKeys({ enter: save, u: back, ...Object.fromEntries([0, 1, 2, 3].map(tick)) });
