import { expect, test } from "vitest";
import { Config } from "../../config/config.ts";
import { rescaleRefusal, start, transition } from "./job-state.ts";

const failure = (retry, code = "FAILURE") => ({ code, message: "It broke.", retry });
const stopped = (cause, owesCommits = false) => ({ kind: "tasks-stopped", failure: cause, owesCommits });
const EVENTS = {
  stored: { kind: "attempt-stored", owesCommits: false },
  granted: { kind: "slots-granted", slots: [] },
  running: { kind: "tasks-running" },
  ended: { kind: "tasks-ended" },
  broke: { kind: "attempt-broke" },
  paused: { kind: "paused" },
  nothing: { kind: "nothing-to-adopt" },
  cancel: { kind: "cancel" },
  evacuate: { kind: "evacuate", allocationId: "a" },
  to2: { kind: "rescale", parallelism: 2 },
  to3: { kind: "rescale", parallelism: 3 },
  saved: { kind: "stop-saved", stoppedAt: { savepoint: "/s" } },
  asked: stopped(failure("always", "ENDED_ON_REQUEST")),
  outage: stopped(failure("always")),
  owedOutage: stopped(failure("always"), true),
  owedBug: stopped(failure("limited"), true),
  owedHang: stopped(failure("always", "SINK_TIMEOUT"), true),
  badInput: stopped(failure("never")),
};
const NEW = { attempt: 0, restarts: 0, begun: false };
const BEGUN = { attempt: 4, restarts: 1, begun: true };
const RUNS = "stored granted running";
const COMMITS_ONLY = `${RUNS} cancel asked stored granted`;

function after(story, stored = NEW, settings = {}, commits = true) {
  const rules = { config: Config.defaults.with({ "parallelism.default": "1", ...settings }), commits };
  const events = story.split(" ").filter(Boolean);
  return events.reduce(([job], name) => transition(job, EVENTS[name], rules), start(stored, rules));
}

/** The state, the phase, the attempt and its restarts, and what the last event set off. */
function summary([{ state, phase, attempt, restarts }, ...effects]) {
  const acts = effects.filter(({ kind }) => kind !== "log" && kind !== "note");
  return `${state} ${phase.name} ${attempt}/${restarts}: ${acts.map(({ kind, state }) => state ?? kind).join(" ")}`;
}

test.each([
  ["", "CREATED storing-attempt 1/0: store-attempt"],
  ["stored", "CREATED awaiting-slots 1/0: request-slots"],
  ["stored granted", "CREATED deploying 1/0: deploy"],
  [RUNS, "RUNNING processing 1/0: process"],
  [`${RUNS} ended`, "RUNNING ended 1/0: refuse-savepoints FINISHED"],
  [`${RUNS} ended cancel`, "RUNNING ended 1/0: "],
  [`${RUNS} broke`, "RUNNING stopping-tasks 1/0: stop-tasks"],
  [`${RUNS} broke outage`, "RESTARTING pausing 1/0: record-failure pause"],
  [`${RUNS} broke owedHang`, "RESTARTING pausing 1/0: record-failure refuse-savepoints pause"],
  [`${RUNS} broke outage paused`, "RESTARTING storing-attempt 2/1: store-attempt"],
  [`${RUNS} broke badInput`, "FAILING storing-attempt 2/0: record-failure refuse-savepoints store-attempt"],
  [`${RUNS} broke badInput cancel stored granted ended`, "FAILING ended 2/0: FAILED"],
  [`${RUNS} saved broke outage`, "RUNNING ended 1/0: refuse-savepoints FINISHED"],
  [`${RUNS} saved cancel asked`, "CANCELLING ended 1/0: refuse-savepoints FINISHED"],
  [`${RUNS} to2`, "RUNNING processing 1/0: end-at-checkpoint"],
  [`${RUNS} to2 to2`, "RUNNING processing 1/0: "],
  [`${RUNS} to2 broke asked`, "RESTARTING storing-attempt 2/0: store-attempt"],
  [`${RUNS} broke outage to2`, "RESTARTING pausing 1/0: "],
  ["stored to2 asked", "CREATED storing-attempt 2/0: store-attempt"],
  [`${RUNS} evacuate`, "RUNNING processing 1/0: end-at-checkpoint"],
  ["stored granted evacuate", "CREATED stopping-tasks 1/0: stop-tasks"],
  ["stored cancel asked", "CANCELLING ended 1/0: refuse-savepoints CANCELED"],
  [`${RUNS} broke cancel`, "CANCELLING stopping-tasks 1/0: "],
  [`${RUNS} broke cancel badInput`, "CANCELLING storing-attempt 2/0: refuse-savepoints store-attempt"],
  [`${COMMITS_ONLY} ended`, "CANCELLING ended 2/0: CANCELED"],
  [`${COMMITS_ONLY} evacuate`, "CANCELLING deploying 2/0: "],
  [`${COMMITS_ONLY} broke owedHang`, "CANCELLING ended 2/0: CANCELED"],
  [`${COMMITS_ONLY}${" broke owedOutage paused".repeat(9)}`, "CANCELLING storing-attempt 11/0: store-attempt"],
  [`${COMMITS_ONLY}${" broke owedBug paused".repeat(2)} broke owedBug`, "CANCELLING ended 4/0: CANCELED"],
  [`${COMMITS_ONLY}${" broke outage paused".repeat(2)} broke outage`, "CANCELLING ended 4/0: CANCELED"],
])("a new job, after [%s], is %s", (story, expected) => {
  expect(summary(after(story))).toBe(expected);
});

test.each([
  [BEGUN, "", "RECONCILING adopting 4/1: adopt"],
  [BEGUN, "running", "RUNNING processing 4/1: process"],
  [BEGUN, "nothing", "RESTARTING storing-attempt 5/2: store-attempt"],
  [{ ...BEGUN, cancelled: true }, "", "CANCELLING storing-attempt 5/1: refuse-savepoints store-attempt"],
  [{ ...NEW, cancelled: true }, "", "CANCELLING ended 0/0: refuse-savepoints CANCELED"],
])("the stored job %j, after [%s], is %s", (stored, story, expected) => {
  expect(summary(after(story, stored))).toBe(expected);
});

test("a job that commits nothing ends without a commit-only attempt, and one that may not restart is not moved", () => {
  expect(summary(after(`${RUNS} cancel asked`, NEW, {}, false))).toMatch(/CANCELED$/);
  expect(after(`${RUNS} evacuate`, NEW, { "restart-strategy.type": "none" })).toHaveLength(1);
});

test.each([
  [`${RUNS} to3`, [true, true, false, true]],
  [`${RUNS} to3 broke asked stored`, [false, false, false, true]],
  [`${RUNS} to3 broke asked ${RUNS}`, [false, false, false, false]],
])("after [%s], rescales to 1, 2, 3 and 4 are refused: %j", (story, refused) => {
  expect([1, 2, 3, 4].map((parallelism) => Boolean(rescaleRefusal(after(story)[0], parallelism)))).toEqual(refused);
});

test("an answer to a step that is not under way is a bug", () => {
  expect(() => after("granted")).toThrow("a job that is storing-attempt was told slots-granted");
});
