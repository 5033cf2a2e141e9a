// Shows the tables among a section's details, a page at a time.
import { readTables } from "./api.js";

const { createElement: h, useEffect, useState } = globalThis.React;
const { Button, HStack, Spinner, Stack, Table, Text } = globalThis.ChakraUI;

const ROWS_A_PAGE = 20;
const CHANGED = "This table has changed since the page was loaded. Reload the page.";

const count = (number) => number.toLocaleString("en-US");

function Pages({ name, table }) {
  const [start, setStart] = useState(0);
  const total = table.rows.length;
  const last = Math.max(0, Math.ceil(total / ROWS_A_PAGE) - 1) * ROWS_A_PAGE;
  const end = Math.min(start + ROWS_A_PAGE, total);
  const side = (place) => (table.numeric[place] ? { textAlign: "end", whiteSpace: "nowrap" } : { whiteSpace: "pre-wrap" });
  const row = (cells, Cell) => h(Table.Row, { bg: "transparent" }, ...cells.map((cell, place) => h(Cell, side(place), cell)));
  const turns = { First: 0, Previous: Math.max(0, start - ROWS_A_PAGE), Next: Math.min(last, end), Last: last };
  const turn = ([label, to]) =>
    h(Button, { type: "button", size: "xs", variant: "outline", disabled: to === start, onClick: () => setStart(to) }, label);
  return h(
    Stack,
    { gap: 1, role: "group", "aria-label": name },
    h(
      HStack,
      { wrap: "wrap" },
      h(Text, { fontWeight: "semibold", overflowWrap: "anywhere" }, name),
      h(Text, { color: "fg.muted", me: "auto" }, total ? `rows ${count(start + 1)} to ${count(end)} of ${count(total)}` : "no rows"),
      ...(last ? Object.entries(turns).map(turn) : []),
    ),
    h(
      Table.ScrollArea,
      null,
      h(
        Table.Root,
        { size: "sm", fontVariantNumeric: "tabular-nums" },
        h(Table.Header, null, row(table.columns, Table.ColumnHeader)),
        h(Table.Body, null, ...table.rows.slice(start, end).map((cells) => row(cells, Table.Cell))),
      ),
    ),
  );
}

function Loaded({ run, section }) {
  const [{ tables, error }, setResult] = useState({});
  useEffect(() => {
    readTables(run, section).then(
      (tables) => setResult({ tables }),
      (failure) => setResult({ error: failure.message }),
    );
  }, []);
  if (!tables && !error) return h(Spinner, { "aria-label": "Loading the tables" });
  return section.table_hashes.map(([name, hash]) => {
    const table = tables?.find((each) => each.sha256 === hash);
    return table
      ? h(Pages, { name, table, key: name })
      : h(Text, { role: "alert", color: "fg.error", key: name }, `${name}: ${error ?? CHANGED}`);
  });
}

// The key has the tables loaded again once the marker has executed again.
export const Tables = ({ run, section }) =>
  section.table_hashes.length > 0 && h(Loaded, { run, section, key: JSON.stringify(section.table_hashes) });
