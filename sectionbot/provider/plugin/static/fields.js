// The inputs of a marker's form. They hold text, and the server reads it, as it does for Slack.
import { h } from "./parts.js";

const { Checkbox, Field, Input, NativeSelect, Textarea } = globalThis.ChakraUI;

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
    case "some-of": {
      const onChange = (event) => set([...event.target.selectedOptions].map((option) => option.value));
      return h(NativeSelect.Root, null, h(NativeSelect.Field, { multiple: true, height: "auto", py: 2, value, onChange }, ...choices));
    }
    case "multiline":
    case "list":
    case "json":
      return h(Textarea, typed);
    default:
      return h(Input, { ...typed, type: ["date", "time"].includes(shape) ? shape : "text", step: "any", autoComplete: "off" });
  }
}

export function ValueField({ input, value, mistake, onChange }) {
  const hint = [input.hint, HINTS[input.shape]].filter(Boolean).join(" ");
  return h(
    Field.Root,
    { invalid: Boolean(mistake) },
    h(Field.Label, null, input.required || input.shape === "boolean" ? input.label : `${input.label} (optional)`),
    control(input, value, onChange),
    h(Field.ErrorText, null, mistake),
    hint && h(Field.HelperText, null, hint),
  );
}
