// What the review and the rating pages share. Text from a table only ever becomes a text node.

export const $ = (id) => document.getElementById(id);

export function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

export function say(message) {
  $("message").textContent = message;
}

export const count = (number) => number.toLocaleString("en");
export const percent = (share) => (share == null ? "" : `${Math.round(100 * share)}%`);
export const line = (cells, tag = "td") => element("tr", "", ...cells.map((cell) => element(tag, "", cell ?? "")));
export const sentences = (...parts) => parts.filter(Boolean).map((part) => `${part}.`).join(" ");
// A category's name, in smaller letters if it is long, since its button cannot grow.
export const categoryName = (name) => element("b", name.length > 44 ? "long" : "", name);

const STOPPED =
  "placekind has stopped, so nothing was saved just now. All earlier decisions were. " +
  "Run `placekind review` again, and open the new address that it prints.";

export async function request(path, body) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" } };
  const response = await fetch(path, body && { ...post, body: JSON.stringify(body) }).catch(() => {
    throw new Error(STOPPED);
  });
  if (response.ok) return response;
  if (response.status === 404) throw new Error(await response.text());
  const { detail } = await response.json().catch(() => ({}));
  throw new Error(typeof detail === "string" ? detail : `Not done (error ${response.status}).`);
}

export const ask = async (path, body) => (await request(path, body)).json();

// Steps run one after another, so that a quick key acts on the row that the one before it brought.
// An error or a dialog drops those that wait, since they were meant for what never came.
let steps = Promise.resolve();
let interruptions = 0;
export function inTurn(step) {
  const before = interruptions;
  steps = steps
    .then(() => before === interruptions && (say(""), step()))
    .catch((error) => (interruptions++, say(error.message)));
}

export function openDialog(dialog) {
  interruptions++;
  dialog.showModal();
}

// Keys are for the page, or else for the `dialog`, and never for what lies behind an open one.
export function onKeys(actions, dialog) {
  document.addEventListener("keydown", (event) => {
    const action = actions[event.key.toLowerCase()];
    const isInFront = [...document.querySelectorAll("dialog[open]")].at(-1) === dialog;
    const isTyping = event.target.matches("input[type=text], select");
    const isForControl = event.key === "Enter" && event.target.matches("button, a");
    const isShortcut = event.ctrlKey || event.metaKey || event.altKey;
    if (!action || !isInFront || isTyping || isForControl || isShortcut || event.defaultPrevented) return;
    event.preventDefault();
    if (!event.repeat || event.key.startsWith("Arrow")) action();
  });
}

// The second half of a double click would decide a row that nobody has seen, so only a button that
// `repeats` takes it. A button that kept the focus after a click would take the next Enter.
const MIN_MILLISECONDS_BETWEEN_CLICKS = 250;
let lastClick = { timeStamp: -Infinity };
let lastControl;
document.addEventListener(
  "click",
  (event) => {
    const control = event.target.closest("button, a");
    if (!control || !event.detail) return;
    control.blur();
    const isSameSpot = Math.hypot(event.x - lastClick.x, event.y - lastClick.y) < 10;
    const isSoon = event.timeStamp - lastClick.timeStamp < MIN_MILLISECONDS_BETWEEN_CLICKS;
    const isRepeat = control === lastControl && control.closest("#map, .repeats");
    [lastClick, lastControl] = [event, control];
    if (isSameSpot && (event.detail > 1 || isSoon) && !isRepeat) {
      event.stopPropagation();
      event.preventDefault();
    }
  },
  { capture: true },
);

export const settings = await ask("settings");
