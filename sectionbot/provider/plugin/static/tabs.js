import { markerPage, readSections, runPage } from "./api.js";
import { RunButton } from "./confirmation.js";
import { Anchor, Facts, Notice, h } from "./parts.js";

const { useEffect, useState } = globalThis.React;
const { Badge, HStack, Heading, Spinner, Stack, Text } = globalThis.ChakraUI;

const ACTIVE_REFRESH_MS = 3_000;
const IDLE_REFRESH_MS = 15_000;
const PALETTES = { waiting: "blue", outdated: "orange", releasing: "cyan", released: "green", rejected: "red" };

function useOverview(place) {
  const [result, setResult] = useState({});
  const [round, setRound] = useState(0);
  const refresh = () => setRound((last) => last + 1);
  useEffect(() => {
    let timer;
    let wanted = true;
    const refreshIfSeen = () => (document.hidden ? (timer = setTimeout(refreshIfSeen, 1_000)) : refresh());
    readSections(place)
      .then(
        (overview) => ({ overview, error: undefined }),
        (failure) => ({ error: failure.message }),
      )
      .then((answer) => {
        if (!wanted) return;
        setResult((last) => ({ ...last, ...answer }));
        timer = setTimeout(refreshIfSeen, answer.overview?.run_ended === false ? ACTIVE_REFRESH_MS : IDLE_REFRESH_MS);
      });
    return () => {
      wanted = false;
      clearTimeout(timer);
    };
  }, [round]);
  return { ...result, refresh };
}

const Section = ({ run, section, refresh }) =>
  h(
    Stack,
    { as: "section", "aria-label": section.label, borderWidth: 1, borderRadius: "md", gap: 3, p: 4 },
    h(
      HStack,
      { wrap: "wrap", gap: 3, fontSize: "sm" },
      h(Heading, { size: "md", overflowWrap: "anywhere" }, section.label),
      h(Badge, { colorPalette: PALETTES[section.state] ?? "gray", variant: "solid" }, section.state),
      h(Anchor, { href: markerPage(run, section), ms: "auto" }, section.marker),
      section.card_url && h(Anchor, { href: section.card_url, outside: true }, "Slack card"),
    ),
    h(Facts, { run, section }),
    section.refusal
      ? h(Notice, { status: "info" }, section.refusal)
      : h(HStack, null, h(RunButton, { run, section, onClose: refresh })),
  );

const Nothing = ({ place }) =>
  place.taskId === undefined
    ? h(Text, { color: "fg.muted" }, "This run has no on-demand sections.")
    : h(
        Text,
        { color: "fg.muted" },
        "This task is not the marker of an on-demand section. ",
        h(Anchor, { href: `${runPage(place)}/plugin/on-demand-sections` }, "See the run's sections."),
      );

function Sections(place) {
  const { overview, error, refresh } = useOverview(place);
  const sections = overview?.sections ?? [];
  return h(
    Stack,
    { gap: 4, p: 2, width: "100%", maxWidth: "60rem" },
    error && h(Notice, { status: "error" }, error),
    !overview && !error && h(Spinner, { "aria-label": "Loading" }),
    overview?.total_entries === 0 && h(Nothing, { place }),
    sections.map((section) => h(Section, { run: place, section, refresh, key: `${section.task_id} ${section.map_index}` })),
    overview?.total_entries > sections.length &&
      h(Text, null, `These are the first ${sections.length} of ${overview.total_entries}. Open a marker to see another.`),
  );
}

// Airflow keeps the tab mounted when one moves to another run or task. The key starts it afresh.
const Tab = (place) => h(Sections, { ...place, key: JSON.stringify(place) });

globalThis["On-demand section"] = Tab;
globalThis["On-demand sections"] = Tab;
