// The header: how far the review is, and how the model's estimated accuracy grows as it is refitted.

import { $, ask, count, sentences } from "./shared.js";

const MILLISECONDS_BETWEEN_LOOKS = 2000;
let timer;

export function showProgress({ rows, done, flagged, skipped, random }) {
  $("progress").textContent = sentences(
    `${count(done)} of ${count(rows)} done, ${count(flagged)} flagged left${skipped ? `, ${count(skipped)} skipped` : ""}`,
    random.needed && `Counts need ${count(random.needed)} more random ${random.needed === 1 ? "row" : "rows"}`,
    random.rows && `Suggestions were right on ${count(random.right)} of ${count(random.rows)} random rows`,
    random.passed && `You passed over ${count(random.passed)}`,
  );
}

export async function watchLearning() {
  const status = await ask("learning").catch(() => null);
  $("learning").hidden = !status;
  if (!status) return;
  const { curve, busy, problem } = status;
  const [[, first], [labels, last]] = [curve[0], curve.at(-1)];
  const shares = curve.map(([, share]) => share);
  const [low, span] = [Math.min(...shares), Math.max(0.02, Math.max(...shares) - Math.min(...shares))];
  const points = curve.map(([at, share]) => [1 + (58 * at) / (labels || 1), 19 - (18 * (share - low)) / span]);
  $("curve").setAttribute("points", points.join(" "));
  const exact = (share) => `${(100 * share).toFixed(1)}%`;
  const growth = labels ? `${exact(first)} → ${exact(last)} with ${count(labels)} labels` : exact(first);
  const state = problem ? `. Cannot refit: ${problem}` : busy ? ", refitting…" : "";
  $("accuracy").textContent = `Estimated accuracy ${growth}${state}`;
  clearTimeout(timer);
  if (busy) timer = setTimeout(watchLearning, MILLISECONDS_BETWEEN_LOOKS);
}
