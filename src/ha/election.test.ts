import { expect, onTestFinished, test, vi } from "vitest";
import { deferred } from "../base/deferred.ts";
import { Log } from "../base/log.ts";
import { ManualClock } from "../base/manual-clock.ts";
import { systemRandom } from "../base/random.ts";
import { Scope } from "../base/scope.ts";
import { Election } from "./election.ts";
import type { Term } from "./leader-services.ts";

const LEASE_MS = 10_000;

/** A sole candidate, whose backend hangs or refuses while the test says so. */
function candidate({ fault = undefined, grantedMs = LEASE_MS } = {}) {
  const clock = new ManualClock();
  const scope = new Scope(clock);
  onTestFinished(() => scope.close());
  const world = { fault: fault as "hang" | "refuse" | undefined, epoch: 0, holder: "" };
  const answer = async <T>(work: () => T) => {
    if (world.fault === "refuse") throw new Error("connection refused");
    return world.fault === "hang" ? deferred<T>().promise : work();
  };
  const backend = {
    acquire: (id: string) =>
      answer(() => {
        if (world.holder) return undefined;
        world.holder = id;
        return { epoch: ++world.epoch, leaseMs: grantedMs };
      }),
    renew: vi.fn((id: string) => answer(() => world.holder === id)),
    resign: (id: string) =>
      answer(() => {
        if (world.holder === id) world.holder = "";
      }),
    watchLeader: () => () => {},
  };
  const lines: string[] = [];
  const terms: Term[] = [];
  const log = new Log((level, message) => lines.push(`${level}: ${message}`));
  const election = new Election({ backend, random: systemRandom, log, leaseMs: LEASE_MS, recoversJobs: true });
  const withdrawn = election.compete(scope, { rpc: { host: "127.0.0.1", port: 1 } }, (term) => terms.push(term));
  return { clock, scope, world, backend, terms, lines, withdrawn };
}

test.each([0, 1, 500, 999])(
  "a gap under half of the lease, %i ms after a renewal, changes nothing (FLINK-10052)",
  async (offsetMs) => {
    const { clock, world, terms } = candidate();
    await clock.advance(3_000 + offsetMs);
    world.fault = "hang";
    await clock.advance(LEASE_MS / 2 - 1);
    world.fault = undefined;
    await clock.advance(3 * LEASE_MS);
    expect(terms.map(({ scope }) => scope.closed)).toEqual([false]);
  },
);

test("a cut-off leader steps down within the lease that the backend granted, and later regains (FLINK-34007)", async () => {
  const { clock, world, terms } = candidate({ grantedMs: 4_000 });
  await clock.advance(400);
  world.fault = "refuse";
  await clock.advance(3_600);
  expect(terms[0].scope.closed).toBe(true);

  await clock.advance(60_000);
  world.fault = undefined;
  await clock.advance(2_000);
  expect(terms.map(({ session, scope }) => [session.epoch, scope.closed])).toEqual([
    [1, true],
    [2, false],
  ]);
});

test("the lease runs from when a renewal was sent, not from its answer", async () => {
  const { clock, world, backend, terms } = candidate();
  const slow = deferred<boolean>();
  backend.renew.mockReturnValueOnce(slow.promise);
  await clock.advance(1_000);
  world.fault = "hang";
  await clock.advance(7_000);
  slow.resolve(true);
  await clock.advance(1_400);
  expect(terms[0].scope.closed).toBe(false);
  await clock.advance(200);
  expect(terms[0].scope.closed).toBe(true);
});

test("a leader that wakes after its lease admits no call, even before any timer has fired", async () => {
  const { clock, terms } = candidate();
  await clock.advance(0);
  const [term] = terms;
  expect([term.admits(term.session), term.admits({ id: "other", epoch: 1 })]).toEqual([true, false]);
  clock.skip(LEASE_MS);
  expect(term.admits(term.session)).toBe(false);
});

test("an unreachable backend costs one line however often it is tried, and withdrawing frees the lease", async () => {
  const { clock, scope, world, lines, withdrawn } = candidate({ fault: "refuse" });
  await clock.advance(60_000);
  expect(lines).toEqual([expect.stringMatching(/^warn: .*unavailable.*connection refused/)]);
  world.fault = undefined;
  await clock.advance(2_000);
  expect(world.holder).not.toBe("");
  scope.close();
  await withdrawn;
  expect([world.holder, clock.timerCount]).toEqual(["", 0]);
});
