// From what a person types to a category. A new one is made only when they say so.

import { $, ask, categoryName, element, onKeys, openDialog, percent } from "./shared.js";

export function choice(key, category, note, share, act) {
  const button = element("button", "choice", element("kbd", "", key.toUpperCase()));
  button.append(categoryName(category), element("span", "note", note));
  button.style.setProperty("--share", percent(share ?? 0));
  button.onclick = act;
  return button;
}

export function offer(categories) {
  // Browsers also search an option's text, so "fast food" finds amenity=fast_food.
  const options = categories.map((name) => new Option(name.replaceAll("_", " "), name));
  $("categories").replaceChildren(...options);
}

let answers = {};
const keys = [..."12345n"].map((key) => [key, () => answers[key]?.()]);
onKeys(Object.fromEntries(keys), $("question"));
$("never-mind").onclick = () => $("question").close();

// Gives nothing if the question is cancelled.
export async function categoryOf(typed) {
  const { category, near, far } = await ask(`match?${new URLSearchParams({ typed })}`);
  if (category) return category;
  let chosen;
  const listed = (near.length ? near : far).map((name, rank) => [`${rank + 1}`, name, ""]);
  const options = [...listed, ["n", typed, "a new category"]];
  answers = Object.fromEntries(options.map(([key, name]) => [key, () => ((chosen = name), $("question").close())]));
  $("question-title").textContent = near.length ? "Did you mean" : `No category is spelt like “${typed}”`;
  $("answers").replaceChildren(...options.map(([key, name, note]) => choice(key, name, note, 0, answers[key])));
  openDialog($("question"));
  if (!near.length) $("never-mind").focus(); // A second Enter takes only a near miss.
  await new Promise((resolve) => ($("question").onclose = resolve));
  return chosen;
}
