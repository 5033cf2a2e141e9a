// Airflow's page sets <base> to its path prefix, so these relative addresses work under any.
const segment = encodeURIComponent;

const runApi = ({ dagId, runId }) => `sectionbot/dags/${segment(dagId)}/dagRuns/${segment(runId)}`;

export const runPage = ({ dagId, runId }) => `dags/${segment(dagId)}/runs/${segment(runId)}`;

export const markerPage = (run, { task_id, map_index }) =>
  `${runPage(run)}/tasks/${segment(task_id)}${map_index < 0 ? "" : `/mapped/${map_index}`}/plugin/on-demand-section`;

async function request(address, options) {
  const response = await fetch(address, { cache: "no-store", ...options }).catch(() => {
    throw new Error("Airflow did not answer. Try again.");
  });
  const answer = await response.json().catch(() => undefined);
  if (response.ok && answer) return answer;
  if (response.status === 401) throw new Error("Your Airflow login has expired. Reload the page.");
  const message = typeof answer?.detail === "string" ? answer.detail : `Airflow answered ${response.status}.`;
  throw Object.assign(new Error(message), { mistakes: answer?.mistakes });
}

export function readSections({ taskId, mapIndex, ...run }) {
  const query = new URLSearchParams(taskId === undefined ? {} : { task_id: taskId, map_index: mapIndex ?? -1 });
  return request(`${runApi(run)}/sections?${query}`);
}

export const readTables = (run, { task_id, map_index }) =>
  request(`${runApi(run)}/sections/${segment(task_id)}/tables?map_index=${map_index}`);

export const runSection = (run, { task_id, map_index, fingerprint }, { note, protect, values }) =>
  request(`${runApi(run)}/taskInstances/${segment(task_id)}/runOnDemandSection`, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify({ dry_run: false, prevent_running_task: protect, note: note || null, map_index, fingerprint, values }),
  });
