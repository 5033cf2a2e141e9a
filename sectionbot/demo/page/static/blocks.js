// Draws Block Kit. `ui` has what was `entered` on the surface, and the functions `use`, `suggest` and `upload`.
import { el } from "./dom.js";
import { drawText, plain } from "./text.js";

export function drawBlocks(surface, ui) {
  return el("div.blocks", {}, surface.blocks.map((block) => BLOCKS[block.type](block, ui, surface.errors ?? {})));
}

const BLOCKS = {
  header: (block) => el("h3", {}, drawText(block.text)),
  context: (block) => el("div.context", {}, block.elements.map(drawText)),
  actions: (block, ui) => el("div.actions", {}, block.elements.map((element) => drawControl(block, element, ui))),
  section: (block, ui) =>
    el("div.section", {},
      el("div.words", {}, block.text && drawText(block.text), block.fields && el("div.fields", {}, block.fields.map(drawText))),
      block.accessory && drawControl(block, block.accessory, ui)),
  table: drawTable,
  input: (block, ui, errors) =>
    el("div.input", {},
      el("div.label", {}, drawText(block.label), block.optional && el("span.optional", {}, " (optional)")),
      drawControl(block, block.element, ui),
      errors[block.block_id] && el("p.error", { role: "alert" }, errors[block.block_id]),
      block.hint && el("p.hint", {}, drawText(block.hint))),
};

function drawTable({ rows, column_settings: settings = [] }) {
  const drawRow = (row, number) =>
    el("tr", {}, row.map(({ text }, place) =>
      el(`${number ? "td" : "th"}.${settings[place]?.align ?? ""}.${settings[place]?.is_wrapped ? "wrapped" : ""}`, {}, text)));
  return el("div.table", {}, el("table", {}, rows.map(drawRow)));
}

function drawControl(block, element, ui) {
  const name = `${block.block_id}/${element.action_id}`;
  const dispatches = block.type !== "input" || block.dispatch_action;
  const use = (value) => ui.use(name, value);
  const enter = (value) => (ui.entered[name] = value);
  return CONTROLS[element.type](element, {
    name,
    ariaLabel: plain(block.label ?? element.placeholder) || null,
    value: name in ui.entered ? ui.entered[name] : Object.entries(element).find(([key]) => key.startsWith("initial_"))?.[1],
    use,
    dispatches,
    enter,
    change: (value) => (enter(value), dispatches && use(value)),
    suggest: (typed) => ui.suggest(name, typed),
    upload: ui.upload,
  });
}

const CONTROLS = {
  button: (element, { name, use }) =>
    el(`button.${element.style ?? ""}`, { type: "button", name, onclick: () => use() }, plain(element.text)),
  plain_text_input(element, { name, ariaLabel, value, enter, use, dispatches }) {
    const box = el(element.multiline ? "textarea" : "input", { name, ariaLabel, value: value ?? "", autocomplete: "off" });
    box.placeholder = plain(element.placeholder);
    box.oninput = () => enter(box.value || null);
    box.onkeydown = (event) => {
      if (!dispatches || event.key !== "Enter") return;
      event.preventDefault();
      use(box.value || null);
    };
    return box;
  },
  datepicker: drawPicker("date"),
  timepicker: drawPicker("time"),
  datetimepicker: drawPicker("datetime-local", localTime, (text) => new Date(text).getTime() / 1000),
  file_input: drawFileInput,
  checkboxes: drawChoices,
  multi_static_select: drawChoices,
  static_select(element, { name, ariaLabel, value, change }) {
    const select = el("select", { name, ariaLabel, onchange: () => change(element.options[select.selectedIndex - 1]) },
      el("option", { disabled: true, selected: !value }, plain(element.placeholder) || "Select an item"),
      element.options.map((option) => el("option", { selected: option.value === value?.value }, plain(option.text))));
    return select;
  },
  external_select(element, { name, ariaLabel, value, change, suggest }) {
    const box = el("input", { type: "search", name, ariaLabel, value: plain(value?.text), autocomplete: "off" });
    const results = el("div");
    const choose = (option) => ((box.value = plain(option.text)), results.replaceChildren(), change(option));
    const search = async (typed) => {
      const shown = box.value;
      const options = await suggest(typed);
      if (options && box.value === shown) results.replaceChildren(drawMenu(options, choose));
    };
    box.placeholder = plain(element.placeholder);
    box.onfocus = () => search("");
    box.oninput = () => search(box.value);
    return el("div.search", {}, box, results);
  },
};

function drawPicker(type, write = String, read = String) {
  return (element, { name, ariaLabel, value, change }) => {
    const box = el("input", { type, name, ariaLabel, value: value ? write(value) : "" });
    box.oninput = () => change(box.value ? read(box.value) : null);
    return box;
  };
}

function localTime(seconds) {
  const offset = new Date(seconds * 1000).getTimezoneOffset() * 60;
  return new Date((seconds - offset) * 1000).toISOString().slice(0, 16);
}

function drawFileInput(element, { name, ariaLabel, value, enter, upload }) {
  const picker = el("input", { type: "file", multiple: true, hidden: true, name, ariaLabel });
  const list = el("div");
  let files;
  const keep = (kept) => {
    enter((files = kept));
    list.replaceChildren(...files.map((file) =>
      el("p.file", {}, file.name, el("button", { type: "button", onclick: () => keep(files.filter((each) => each !== file)) }, "Remove"))));
  };
  picker.onchange = async () => {
    const uploaded = await Promise.all([...picker.files].map(upload));
    picker.value = "";
    keep([...files, ...uploaded.filter(Boolean)]);
  };
  keep(value ?? []);
  return el("div", {}, list, picker, el("button", { type: "button", onclick: () => picker.click() }, "Upload file"));
}

function drawMenu(options, choose) {
  const items = options.map((option) =>
    el("button", { type: "button", onclick: () => choose(option) },
      plain(option.text), option.description && el("small", {}, drawText(option.description))));
  return el("div.menu", {}, items.length ? items : el("p.hint", {}, "No results"));
}

function drawChoices(element, { name, ariaLabel, value, change }) {
  const chosen = (value ?? []).map((option) => option.value);
  const onchange = () => change(element.options.filter((_, index) => boxes[index].checked));
  const boxes = element.options.map((option) =>
    el("input", { type: "checkbox", name, checked: chosen.includes(option.value), onchange }));
  return el("div.choices", { role: "group", ariaLabel }, element.options.map((option, index) =>
    el("label", {}, boxes[index],
      el("span", {}, drawText(option.text), option.description && el("small", {}, drawText(option.description))))));
}
