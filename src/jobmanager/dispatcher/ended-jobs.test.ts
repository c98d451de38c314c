import { expect, onTestFinished, test } from "vitest";
import { silentLog } from "../../base/log.ts";
import { ManualClock } from "../../base/manual-clock.ts";
import { Scope } from "../../base/scope.ts";
import { Config } from "../../config/config.ts";
import { MemoryEntries } from "../../ha/memory-entries.ts";
import { durableServices } from "../../ha/persistent-services.ts";
import { MemoryStorage } from "../../storage/memory.ts";
import { EndedJobs } from "./ended-jobs.ts";

const HOUR_MS = 3_600_000;

/** On a backend that archives results in batches of four. */
function setUp(settings = {}) {
  const clock = new ManualClock();
  const scope = new Scope(clock);
  onTestFinished(() => scope.close());
  const backend = Object.assign(new MemoryEntries(1), { cleanResultLimit: 4 });
  const storage = new MemoryStorage();
  const term = { session: { id: "", epoch: 1 }, scope, admits: () => true };
  const stores = durableServices(scope, backend, storage, "ha", silentLog).open(term);
  const ended = new EndedJobs(scope, Config.defaults.with(settings), stores, storage, silentLog);
  let count = 0;
  return {
    async end(...states: string[]) {
      for (const state of states) {
        const result = { status: { jobId: `${count++}`.padStart(32, "0"), state, endTime: clock.now() }, clean: false };
        await stores.results.put(result);
        ended.add(result);
        await ended.cleanedUp(result.status.jobId);
      }
    },
    async statesAfter(hours: number) {
      clock.skip(hours * HOUR_MS);
      await clock.advance(60_000);
      return [...ended.all()].map(({ state }) => state);
    },
  };
}

test("a failed job is kept for a day, and holds back none that ended beside it", async () => {
  const { end, statesAfter } = setUp();
  await end("FAILED", "FINISHED", "CANCELED", "FINISHED", "FINISHED");
  expect(await statesAfter(0.9)).toHaveLength(5);
  expect(await statesAfter(0.2)).toEqual(["FAILED"]);
  expect(await statesAfter(22)).toEqual(["FAILED"]);
  expect(await statesAfter(1)).toEqual([]);
});

test("a time that is set holds for failed jobs too", async () => {
  const { end, statesAfter } = setUp({ "jobstore.expiration-time": "10min" });
  await end("FAILED", "FINISHED");
  expect(await statesAfter(0.2)).toEqual([]);
});

test("a flood of short jobs pushes out no failure, and a flood of failures not every other result", async () => {
  const { end, statesAfter } = setUp({ "jobstore.max-capacity": "3" });
  await end("FAILED", ...Array(10).fill("FINISHED"));
  expect(await statesAfter(0)).toEqual(["FAILED", "FINISHED", "FINISHED"]);
  await end(...Array(10).fill("FAILED"));
  expect(await statesAfter(0)).toEqual(["FINISHED", "FAILED", "FAILED"]);
});
