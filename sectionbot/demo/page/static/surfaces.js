// Messages, dialogs and the Home tab. `act` sends what the person did to the server.
import { drawBlocks } from "./blocks.js";
import { el } from "./dom.js";
import { clock } from "./text.js";

// What was typed or ticked on each surface. As in Slack, it lasts for as long as its block keeps its id.
const drafts = new Map();

const inBase64 = (file) =>
  new Promise((resolve, reject) => {
    const reader = Object.assign(new FileReader(), { onerror: reject });
    reader.onload = () => resolve(reader.result.split("base64,")[1] ?? "");
    reader.readAsDataURL(file);
  });

function connect(surface, act) {
  const remains = ([control]) => surface.blocks.some((block) => control.startsWith(`${block.block_id}/`));
  const entered = Object.fromEntries(Object.entries(drafts.get(surface.id) ?? {}).filter(remains));
  drafts.set(surface.id, entered);
  const send = (what, more) => act({ do: what, surface: surface.id, entered, ...more });
  return {
    send,
    entered,
    use: (control, value) => send("use", { control, value }),
    suggest: (control, value) => send("suggest", { control, value }),
    upload: async (file) => act({ do: "upload", name: file.name, content: await inBase64(file) }),
  };
}

export function drawMessage(message, act) {
  const count = message.replies.length;
  return el(`article.message.${message.private ? "private" : ""}`, {},
    el("div.avatar", { ariaHidden: true }, "§"),
    el("div.body", {},
      message.private && el("p.hint", {}, "Only visible to you"),
      el("p.byline", {}, el("b", {}, "sectionbot"), el("span.badge", {}, "APP"), el("time", {}, clock(new Date(message.at * 1000)))),
      drawBlocks(message, connect(message, act)),
      count > 0 && el("details.thread", { open: true },
        el("summary", {}, count === 1 ? "1 reply" : `${count} replies`),
        message.replies.map((reply) => drawMessage(reply, act)))));
}

export const drawHome = (view, act) => el("div.home", {}, drawBlocks(view, connect(view, act)));

export function drawDialog(view, act) {
  const ui = connect(view, act);
  const close = () => ui.send("close");
  const submit = view.submit && el("button.primary", {}, view.submit);
  const form = el("form.dialog", { role: "dialog", ariaLabel: view.title, tabIndex: -1 },
    el("header", {}, el("h2", {}, view.title), el("button.dismiss", { type: "button", ariaLabel: "Dismiss", onclick: close }, "×")),
    drawBlocks(view, ui),
    (view.close || submit) && el("footer", {}, view.close && el("button", { type: "button", onclick: close }, view.close), submit));
  form.onkeydown = (event) => event.key === "Escape" && close();
  form.onsubmit = async (event) => {
    event.preventDefault();
    if (!submit) return;
    submit.disabled = true;
    await ui.send("submit");
    submit.disabled = false;
  };
  requestAnimationFrame(() => {
    if (!form.contains(document.activeElement)) form.focus();
    form.querySelector(".error")?.scrollIntoView({ block: "nearest" });
  });
  return form;
}
