import { Tables } from "./tables.js";

// Airflow lends plugins its React and its Chakra components, which bring its theme. React keeps every string as text.
export const h = globalThis.React.createElement;
const { Alert, Badge, HStack, Link, Stack, Table, Text } = globalThis.ChakraUI;

export const Notice = ({ status, children }) =>
  h(
    Alert.Root,
    { status, size: "sm", role: status === "error" ? "alert" : "status" },
    h(Alert.Indicator),
    h(Alert.Description, { overflowWrap: "anywhere" }, children),
  );

export const Anchor = ({ outside, ...props }) =>
  h(Link, { color: "fg.info", ...(outside && { target: "_blank", rel: "noopener noreferrer" }), ...props });

const Detail = ({ name, value }) =>
  h(
    HStack,
    { align: "start" },
    h(Text, { as: "dt", color: "fg.muted", flex: "0 0 9rem", overflowWrap: "anywhere" }, name),
    h(
      Text,
      { as: "dd", overflowWrap: "anywhere", whiteSpace: "pre-wrap" },
      /^https?:\/\/\S+$/.test(value) ? h(Anchor, { href: value, outside: true }, value) : value,
    ),
  );

const States = ({ states }) =>
  h(
    HStack,
    { wrap: "wrap", gap: 1 },
    ...Object.entries(states).map(([state, count]) =>
      h(Badge, { colorPalette: state, variant: "solid" }, `${count > 1 ? `${count} ` : ""}${state.replaceAll("_", " ")}`),
    ),
  );

const TaskRow = ({ row }) =>
  h(
    Table.Row,
    { bg: "transparent" },
    h(
      Table.Cell,
      { overflowWrap: "anywhere" },
      row.task,
      row.remarks && h(Text, { as: "span", color: "fg.muted" }, ` ${row.remarks}`),
    ),
    h(Table.Cell, { width: "35%" }, h(States, { states: row.states })),
  );

export function Facts({ run, section }) {
  const optional = (name, value) => (value ? [[name, value]] : []);
  const details = [...optional("Subject", section.subject), ...section.details, ...optional("Commit", section.commit)];
  const heads = [section.fingerprint ? "Would run" : "Task", "State now"];
  return h(
    Stack,
    { gap: 3, fontSize: "sm" },
    details.length > 0 && h(Stack, { as: "dl", gap: 1 }, ...details.map(([name, value]) => h(Detail, { name, value }))),
    h(Tables, { run, section }),
    section.rows.length > 0 &&
      h(
        Table.Root,
        { size: "sm" },
        h(Table.Header, null, h(Table.Row, { bg: "transparent" }, ...heads.map((head) => h(Table.ColumnHeader, null, head)))),
        h(Table.Body, null, section.rows.map((row, key) => h(TaskRow, { row, key }))),
      ),
    ...section.warnings.map((warning) => h(Notice, { status: "warning" }, warning)),
  );
}
