// The dialog behind "Run on-demand section" among a marker's actions. Airflow draws the button and says when it is open.
import { readSections } from "./api.js";
import { ConfirmationDialog, Form } from "./confirmation.js";
import { Notice, h } from "./parts.js";

const { useEffect, useState } = globalThis.React;
const { Button, Dialog, Spinner } = globalThis.ChakraUI;

// The section is read once each time that the dialog opens, so a person confirms exactly what it shows.
function Content({ place }) {
  const [{ section, error }, setResult] = useState({});
  useEffect(() => {
    readSections(place).then(
      ({ sections: [found] }) => setResult(found ? { section: found } : { error: "This marker no longer exists." }),
      (failure) => setResult({ error: failure.message }),
    );
  }, []);
  if (section) return h(Form, { run: place, section });
  return h(
    "div",
    null,
    h(Dialog.Header, null, h(Dialog.Title, null, "Run on-demand section")),
    h(Dialog.Body, null, error ? h(Notice, { status: "error" }, error) : h(Spinner, { "aria-label": "Loading" })),
    h(Dialog.Footer, null, h(Dialog.ActionTrigger, { asChild: true }, h(Button, { variant: "outline" }, "Close"))),
  );
}

globalThis["Run on-demand section"] = ({ dagId, runId, taskId, mapIndex, open, onClose, triggerRef }) => {
  const place = { dagId, runId, taskId, mapIndex };
  return h(
    ConfirmationDialog,
    { open, onOpenChange: (change) => change.open || onClose(), finalFocusEl: () => triggerRef.current },
    h(Content, { place, key: JSON.stringify(place) }),
  );
};
