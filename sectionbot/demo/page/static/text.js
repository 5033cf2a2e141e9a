import { el } from "./dom.js";

const TAGS = { bold: "b", italic: "i", strike: "s", code: "code" };
const DAY = 86_400_000;

export const clock = (date) => date.toLocaleTimeString([], { hour: "numeric", minute: "2-digit" });

export function drawText(text) {
  const drawn = el("span.text");
  let box = drawn;
  for (const span of text.spans) {
    const boxStyle = span.styles.find((style) => !TAGS[style]);
    if (!boxStyle) box = drawn;
    else if (!box.classList.contains(boxStyle)) box = drawn.appendChild(el(`span.${boxStyle}`));
    box.append(span.styles.reduce((inner, style) => (TAGS[style] ? el(TAGS[style], {}, inner) : inner), drawSpan(span)));
  }
  return drawn;
}

export const plain = (text) => text?.spans.map((span) => span.text).join("") ?? "";

const isWebLink = (url) => /^https?:\/\//.test(url);

function drawSpan({ kind, text, target }) {
  if (kind === "link" && isWebLink(target)) return el("a", { href: target, target: "_blank", rel: "noreferrer" }, text);
  if (kind === "mention") return el("span.mention", {}, text);
  if (kind === "date") return formatDate(...target.split("^"));
  return text;
}

// It knows only the tokens that the bot writes.
function formatDate(epoch, format) {
  const date = new Date(epoch * 1000);
  const midnight = (moment) => new Date(moment).setHours(0, 0, 0, 0);
  const nearby = { "-1": "yesterday", 0: "today", 1: "tomorrow" }[Math.round((midnight(date) - midnight(Date.now())) / DAY)];
  const day = nearby ?? date.toLocaleDateString([], { year: "numeric", month: "short", day: "numeric" });
  return format.replace("{date_short_pretty}", day).replace("{time}", clock(date));
}
