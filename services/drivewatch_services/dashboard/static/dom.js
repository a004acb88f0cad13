// Small helpers for the page. Text goes in through textContent alone.
const TONES = {
  clear: "good", driving: "good", running: "good", alarm: "bad", stopped: "bad", dead: "bad", starting: "", off: "",
};
export const $ = (selector) => document.querySelector(selector);
export const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
export const toneOf = (state) => TONES[state] ?? "warn";

export function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}
