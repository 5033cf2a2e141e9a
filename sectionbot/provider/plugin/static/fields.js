// The inputs of a marker's form. They hold text, and the server reads it, as it does for Slack.
import { h } from "./parts.js";

const { Checkbox, Field, Fieldset, HStack, Input, NativeSelect, Textarea } = globalThis.ChakraUI;

export const Tick = ({ label, checked, onChange }) =>
  h(
    Checkbox.Root,
    { checked, colorPalette: "brand", onCheckedChange: (change) => onChange(change.checked) },
    h(Checkbox.HiddenInput),
    h(Checkbox.Control),
    h(Checkbox.Label, null, label),
  );

export const initialValues = (inputs) => Object.fromEntries(inputs.map(({ name, initial }) => [name, initial]));

const HINTS = { list: "One item a line.", json: "Write this as JSON.", "date-time": "For example: 2027-01-31T17:30+01:00" };

function control({ shape, options }, value, set) {
  const typed = { value, onChange: (event) => set(event.target.value) };
  const choices = options.map(([key, label]) => h("option", { value: key }, label));
  switch (shape) {
    case "boolean":
      return h(Tick, { label: "Yes", checked: value, onChange: set });
    case "one-of":
      return h(NativeSelect.Root, null, h(NativeSelect.Field, typed, h("option", { value: "" }), ...choices), h(NativeSelect.Indicator));
    case "multiline":
    case "list":
    case "json":
      return h(Textarea, typed);
    default:
      return h(Input, { ...typed, type: ["date", "time"].includes(shape) ? shape : "text", step: "any", autoComplete: "off" });
  }
}

// A Field would give all its checkboxes one id, so they go into a Fieldset.
function ticks({ options }, value, set) {
  const tick = ([key, label]) =>
    h(Tick, { label, checked: value.includes(key), onChange: (on) => set(on ? [...value, key] : value.filter((each) => each !== key)) });
  return h(HStack, { wrap: "wrap", gapX: 5, gapY: 2, p: 1, maxHeight: "12rem", overflowY: "auto" }, ...options.map(tick));
}

export function ValueField({ input, value, mistake, onChange }) {
  const hint = [input.hint, HINTS[input.shape]].filter(Boolean).join(" ");
  const [Parts, Label, draw] = input.shape === "some-of" ? [Fieldset, Fieldset.Legend, ticks] : [Field, Field.Label, control];
  return h(
    Parts.Root,
    { invalid: Boolean(mistake), spaceY: Parts === Fieldset ? 1.5 : undefined },
    h(Label, null, input.required || input.shape === "boolean" ? input.label : `${input.label} (optional)`),
    draw(input, value, onChange),
    h(Parts.ErrorText, null, mistake),
    hint && h(Parts.HelperText, null, hint),
  );
}
