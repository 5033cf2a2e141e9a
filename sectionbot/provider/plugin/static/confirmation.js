// The dialog in which a person confirms a release. The tabs and the marker's action both open it.
import { runSection } from "./api.js";
import { Tick, ValueField, initialValues } from "./fields.js";
import { Facts, Notice, h } from "./parts.js";

const { useState } = globalThis.React;
const { Button, Dialog, Field, Portal, Stack, Textarea } = globalThis.ChakraUI;

// Airflow keeps 1,000 characters, and the note starts with the caller's name.
const NOTE_LIMIT = 900;

export function Form({ run, section }) {
  const [note, setNote] = useState("");
  const [protect, setProtect] = useState(true);
  const [sending, setSending] = useState(false);
  const [error, setError] = useState();
  const [values, setValues] = useState(() => initialValues(section.inputs));
  const [mistakes, setMistakes] = useState({});

  async function submit(event) {
    event.preventDefault();
    setSending(true);
    try {
      await runSection(run, section, { note, protect, values });
      // Airflow's grid and header stop refreshing once a run has ended, so the whole page is loaded again.
      location.reload();
    } catch (failure) {
      setMistakes(failure.mistakes ?? {});
      setError(failure.mistakes ? "Nothing was run. Correct the marked values." : failure.message);
      setSending(false);
    }
  }

  const inputs = [
    ...section.inputs.map((input) =>
      h(ValueField, {
        input,
        value: values[input.name],
        mistake: mistakes[input.name],
        onChange: (value) => setValues((before) => ({ ...before, [input.name]: value })),
      }),
    ),
    h(
      Field.Root,
      null,
      h(Field.Label, null, "Note"),
      h(Textarea, { autoFocus: !section.inputs.length, value: note, maxLength: NOTE_LIMIT, onChange: (event) => setNote(event.target.value) }),
    ),
    h(Tick, { label: "Protect running tasks", checked: protect, onChange: setProtect }),
  ];
  const { refusal } = section;
  return h(
    "form",
    { onSubmit: submit },
    h(Dialog.Header, null, h(Dialog.Title, { overflowWrap: "anywhere" }, section.label)),
    h(
      Dialog.Body,
      null,
      h(
        Stack,
        { gap: 4 },
        h(Facts, { run, section }),
        ...(refusal ? [h(Notice, { status: "info" }, refusal)] : inputs),
        error && h(Notice, { status: "error" }, error),
      ),
    ),
    h(
      Dialog.Footer,
      null,
      h(Dialog.ActionTrigger, { asChild: true }, h(Button, { variant: "outline" }, refusal ? "Close" : "Cancel")),
      !refusal && h(Button, { type: "submit", colorPalette: "brand", loading: sending }, "Confirm"),
    ),
  );
}

export const ConfirmationDialog = ({ trigger, children, ...options }) =>
  h(
    Dialog.Root,
    {
      size: "lg",
      lazyMount: true,
      unmountOnExit: true,
      initialFocusEl: () => document.querySelector("[role=dialog] :is(input, select, textarea)"),
      ...options,
    },
    trigger && h(Dialog.Trigger, { asChild: true }, trigger),
    h(Portal, null, h(Dialog.Backdrop), h(Dialog.Positioner, null, h(Dialog.Content, null, children))),
  );

export function RunButton({ run, section, onClose }) {
  // The tab goes on refreshing, but a person confirms what was shown when the dialog opened.
  const [shown, setShown] = useState(section);
  return h(
    ConfirmationDialog,
    {
      trigger: h(Button, { colorPalette: "brand", size: "sm" }, "Run on-demand section"),
      onOpenChange: ({ open }) => (open ? setShown(section) : onClose()),
    },
    h(Form, { run, section: shown }),
  );
}
