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
export const line = (cells, tag = "td") =>
  element("tr", "", ...cells.map((cell) => Object.assign(element(tag, "", cell ?? ""), { title: cell ?? "" })));

export async function request(path, body) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" } };
  const response = await fetch(path, body && { ...post, body: JSON.stringify(body) }).catch(() => {
    throw new Error("placekind has stopped, so this was not saved. All before it was.");
  });
  if (response.ok) return response;
  const { detail } = await response.json().catch(() => ({}));
  throw new Error(typeof detail === "string" ? detail : `Not done (error ${response.status}).`);
}

export const ask = async (path, body) => (await request(path, body)).json();

// Steps run one after another, so that a quick key acts on the row that the one before it brought.
let steps = Promise.resolve();
export function inTurn(step) {
  steps = steps.then(() => (say(""), step())).catch((error) => say(error.message));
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

// The second half of a double click would land on a row that nobody has seen. And a button that
// kept the focus after a click would take the next Enter for itself.
const MIN_MILLISECONDS_BETWEEN_CLICKS = 250;
let lastClick = { timeStamp: -Infinity };
document.addEventListener(
  "click",
  (event) => {
    const control = event.target.closest("button, a");
    if (!control || !event.detail) return;
    control.blur();
    if (control.closest("#map, .repeats")) return;
    const isSameSpot = Math.hypot(event.x - lastClick.x, event.y - lastClick.y) < 10;
    const isSoon = event.timeStamp - lastClick.timeStamp < MIN_MILLISECONDS_BETWEEN_CLICKS;
    lastClick = event;
    if (event.detail > 1 || (isSameSpot && isSoon)) {
      event.stopPropagation();
      event.preventDefault();
    }
  },
  { capture: true },
);

export const settings = await ask("settings");
