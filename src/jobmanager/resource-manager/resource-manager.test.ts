import { describe, expect, onTestFinished, test, vi } from "vitest";
import { deferred } from "../../base/deferred.ts";
import { silentLog } from "../../base/log.ts";
import { ManualClock } from "../../base/manual-clock.ts";
import { systemRandom } from "../../base/random.ts";
import { Scope } from "../../base/scope.ts";
import { Config } from "../../config/config.ts";
import { jobMasterEndpoint, RESOURCE_MANAGER, type ResourceManagerApi, SUPERVISOR } from "../../protocol/cluster.ts";
import { RpcNode } from "../../rpc/node.ts";
import { TcpTransport } from "../../rpc/tcp.ts";
import { SlotClient } from "../job-master/slot-client.ts";
import { ResourceManager } from "./resource-manager.ts";

const SESSION = { id: "term-7", epoch: 7 };
const JOB = "a".repeat(32);
const eventually = (check: () => unknown) => vi.waitFor(check, { timeout: 60_000, interval: 5 });

/** A real ResourceManager. Its peers are scripted, and sit across TCP or in its own process. */
async function setUp(where = "the same process") {
  const clock = new ManualClock();
  const root = new Scope(clock);
  onTestFinished(() => root.close());
  const tcp = new TcpTransport();
  const connect = vi.spyOn(tcp, "connect");
  const listen = (scope: Scope) => RpcNode.listen(scope, tcp, { host: "127.0.0.1", port: 0 }, "127.0.0.1");
  const rpc = await listen(root);

  const term = { session: SESSION, scope: root.child(), admits: ({ id }) => id === SESSION.id };
  const leading = new Map<string, string>();
  const listeners = new Set<{ jobId: string; listener: (id?: string) => void }>();
  const leaders = {
    leaderIdFor: () => "",
    leaderOf: vi.fn(async (jobId: string) => leading.get(jobId)),
    watch(scope: Scope, jobId: string, listener) {
      const entry = { jobId, listener };
      listeners.add(entry);
      scope.onClose(() => listeners.delete(entry));
    },
  };
  const elect = (jobId: string, leaderId: string) => {
    leading.set(jobId, leaderId);
    for (const entry of [...listeners]) if (entry.jobId === jobId) entry.listener(leaderId);
  };
  const config = Config.defaults.with({ "resourcemanager.job.timeout": "5s", "slot.request.timeout": "3s" });
  const manager = new ResourceManager(term, { config, rpc, leaders, random: systemRandom, log: silentLog });

  async function jobMaster(leaderId: string, jobId = JOB) {
    const scope = root.child();
    const node = where === "another process" ? await listen(scope) : rpc;
    const api = {
      identify: vi.fn((): unknown => ({ jobId })),
      disconnected: vi.fn(),
      slotReported: vi.fn(),
      slotLost: vi.fn(),
    };
    node.host(scope, jobMasterEndpoint(jobId), ({ id }) => id === leaderId, api);
    const gateway = node.gateway<ResourceManagerApi>(rpc.address, RESOURCE_MANAGER, SESSION);
    const session = { jobId, jobMasterLeaderId: leaderId };
    return {
      ...api,
      scope,
      node,
      gateway,
      session,
      register: (changes = {}) => gateway.registerJobMaster({ ...session, address: node.address, ...changes }),
      request: (count: number) => gateway.requestSlots({ ...session, count }),
      release: () => gateway.releaseJob(session),
    };
  }

  async function registered(jobId = JOB, leaderId = "first") {
    elect(jobId, leaderId);
    const master = await jobMaster(leaderId, jobId);
    expect(await master.register()).toEqual({ kind: "registered" });
    return master;
  }

  async function supervisor(slots: number | object[]) {
    const reports = typeof slots === "number" ? Array.from({ length: slots }, (_, slot) => ({ slot })) : slots;
    const api = { identify: () => ({ node: "n" }), allocate: vi.fn(), free: vi.fn() };
    rpc.host(root, SUPERVISOR, () => true, api);
    const gateway = rpc.gateway<ResourceManagerApi>(rpc.address, RESOURCE_MANAGER, SESSION);
    await gateway.registerSupervisor({ node: "n", registration: "r", pid: 1, address: rpc.address, slots: reports });
    return { ...api, beat: (now = reports) => gateway.heartbeat({ node: "n", registration: "r", slots: now }) };
  }

  return {
    clock,
    root,
    rpc,
    connect,
    term,
    manager,
    leaders,
    listeners,
    elect,
    listen,
    jobMaster,
    registered,
    supervisor,
  };
}

describe.each(["another process", "the same process"])("a JobMaster in %s", (where) => {
  test("is declined if it holds an old token of the ResourceManager", async () => {
    const { rpc, manager, elect, jobMaster } = await setUp(where);
    elect(JOB, "first");
    const { node, session, identify } = await jobMaster("first");
    const stale = node.gateway<ResourceManagerApi>(rpc.address, RESOURCE_MANAGER, { id: "term-6", epoch: 6 });
    await expect(stale.registerJobMaster({ ...session, address: node.address })).rejects.toMatchObject({
      code: "FENCED",
    });
    expect(identify).not.toHaveBeenCalled();
    expect(manager.counts.jobs).toBe(0);
  });

  test("is declined if nothing listens at its address", async () => {
    const { root, listen, manager, elect, jobMaster } = await setUp(where);
    elect(JOB, "first");
    const master = await jobMaster("first");
    const gone = root.child();
    const { address } = await listen(gone);
    gone.close();
    expect(await master.register({ address })).toMatchObject({
      kind: "declined",
      reason: expect.stringContaining("no JobMaster"),
    });
    expect(manager.counts.jobs).toBe(0);
  });

  test("is declined if only another job's JobMaster answers there", async () => {
    const { elect, jobMaster } = await setUp(where);
    elect(JOB, "first");
    const other = await jobMaster("first", "b".repeat(32));
    expect(await other.register({ jobId: JOB })).toMatchObject({ kind: "declined" });

    const impostor = await jobMaster("first");
    impostor.identify.mockReturnValue({ jobId: "b".repeat(32) });
    expect(await impostor.register()).toMatchObject({ kind: "declined" });
  });

  test("is declined if it does not answer in time", async () => {
    const { clock, elect, jobMaster } = await setUp(where);
    elect(JOB, "first");
    const master = await jobMaster("first");
    master.identify.mockReturnValue(deferred().promise);
    const reply = master.register();
    await eventually(() => expect(master.identify).toHaveBeenCalled());
    await clock.advance(10_000);
    expect(await reply).toMatchObject({ kind: "declined", reason: expect.stringContaining("in time") });
  });

  test("is declined if another, or nobody, leads its job", async () => {
    const { manager, listeners, elect, jobMaster } = await setUp(where);
    const master = await jobMaster("first");
    expect(await master.register()).toMatchObject({ kind: "declined" });
    elect(JOB, "second");
    expect(await master.register()).toEqual({ kind: "declined", reason: `first does not lead job ${JOB}` });
    await expect(master.request(1)).rejects.toMatchObject({ code: "NOT_REGISTERED" });
    expect([manager.counts.jobs, listeners.size]).toEqual([0, 0]);
  });

  test("is declined if the leader services cannot say who leads", async () => {
    const { leaders, jobMaster } = await setUp(where);
    leaders.leaderOf.mockRejectedValue(new Error("connection loss"));
    expect(await (await jobMaster("first")).register()).toMatchObject({
      kind: "declined",
      reason: expect.stringContaining("connection loss"),
    });
  });

  test.each(["its own leadership", "the ResourceManager's term"])(
    "is declined if %s ends during the checks",
    async (what) => {
      const { term, manager, leaders, listeners, elect, jobMaster } = await setUp(where);
      const answer = deferred<string>();
      leaders.leaderOf.mockReturnValue(answer.promise);
      const reply = (await jobMaster("first")).register();
      await eventually(() => expect(leaders.leaderOf).toHaveBeenCalled());
      if (what === "its own leadership") elect(JOB, "second");
      else term.scope.close();
      answer.resolve("first");
      expect(await reply).toMatchObject({ kind: "declined" });
      expect([manager.counts.jobs, listeners.size]).toEqual([0, 0]);
    },
  );

  test("may repeat its registration, which changes nothing", async () => {
    const { clock, manager, listeners, registered, supervisor } = await setUp(where);
    const { free } = await supervisor(1);
    const master = await registered();
    await master.request(1);
    const timers = clock.timerCount;

    expect(await Promise.all([master.register(), master.register()])).toEqual([
      { kind: "registered" },
      { kind: "registered" },
    ]);
    expect([manager.counts, listeners.size, clock.timerCount]).toEqual([
      { jobs: 1, slots: 1, freeSlots: 0 },
      1,
      timers,
    ]);
    expect(master.disconnected).not.toHaveBeenCalled();
    expect(free).not.toHaveBeenCalled();
  });

  test("shares its leader id with another job's, and is still its own session", async () => {
    const { manager, registered } = await setUp(where);
    const [one, two] = [await registered(JOB, "same"), await registered("b".repeat(32), "same")];
    await one.release();
    expect(manager.counts.jobs).toBe(1);
    expect(two.disconnected).not.toHaveBeenCalled();
  });

  test("leaves no slot, listener or timer behind when its job ends", async () => {
    const { clock, manager, listeners, registered, supervisor } = await setUp(where);
    const { free } = await supervisor(2);
    const timers = clock.timerCount;
    const master = await registered();
    const slots = await master.request(2);
    await master.release();
    await eventually(() => expect(free.mock.calls.flat()).toEqual(slots.map(({ allocationId }) => ({ allocationId }))));
    expect([manager.counts, listeners.size, clock.timerCount]).toEqual([
      { jobs: 0, slots: 2, freeSlots: 2 },
      0,
      timers,
    ]);
  });
});

test("a newer leader replaces the older, which is told and can do nothing more", async () => {
  const { manager, leaders, jobMaster, registered, supervisor } = await setUp("another process");
  await supervisor(1);
  const older = await registered();
  await older.request(1);

  // The ResourceManager's listener has not heard of the change yet.
  leaders.leaderOf.mockResolvedValue("second");
  const newer = await jobMaster("second");
  expect(await newer.register()).toEqual({ kind: "registered" });
  await eventually(() =>
    expect(older.disconnected).toHaveBeenCalledWith({ reason: expect.stringContaining("another JobMaster") }),
  );
  await expect(older.release()).rejects.toMatchObject({ code: "NOT_REGISTERED" });
  expect(await older.register()).toMatchObject({ kind: "declined" });
  expect(manager.counts).toEqual({ jobs: 1, slots: 1, freeSlots: 0 });
  expect(await newer.request(1)).toHaveLength(1);
});

test.each(["its leadership", "its heartbeat"])(
  "a JobMaster that loses %s is cut off, and its slots are kept for a while",
  async (what) => {
    const { clock, manager, listeners, elect, registered, supervisor } = await setUp();
    const { beat } = await supervisor(1);
    const master = await registered();
    await master.request(1);
    if (what === "its leadership") elect(JOB, "second");
    else master.identify.mockReturnValue(deferred().promise);
    for (let seconds = 0; master.disconnected.mock.calls.length === 0; seconds++) {
      expect(seconds).toBeLessThan(12);
      await clock.advance(what === "its leadership" ? 0 : 1_000);
      await beat();
    }

    await expect(master.request(1)).rejects.toMatchObject({ code: "NOT_REGISTERED" });
    await clock.advance(4_999);
    expect(manager.counts).toEqual({ jobs: 1, slots: 1, freeSlots: 0 });
    await clock.advance(1);
    expect([manager.counts, listeners.size]).toEqual([{ jobs: 0, slots: 1, freeSlots: 1 }, 0]);
  },
);

test("a JobMaster whose process dies loses its session at once", async () => {
  const { rpc, registered } = await setUp("another process");
  const { scope, session } = await registered();
  scope.close();
  const gateway = rpc.gateway<ResourceManagerApi>(rpc.address, RESOURCE_MANAGER, SESSION);
  await expect(gateway.requestSlots({ ...session, count: 1 })).rejects.toMatchObject({ code: "NOT_REGISTERED" });
});

test("a declined JobMaster retries with back-off until it leads, and within one process that costs no I/O", async () => {
  const { clock, root, connect, leaders, elect, jobMaster, supervisor } = await setUp();
  await supervisor(1);
  const { gateway, session, node } = await jobMaster("first");
  const slots = new SlotClient(root, gateway, session, node.address).request(root, 1);
  await clock.advance(3_000);
  expect(leaders.leaderOf).toHaveBeenCalledTimes(8);
  elect(JOB, "first");
  await clock.advance(1_000);
  expect(await slots).toHaveLength(1);
  expect(connect).not.toHaveBeenCalled();
});

test("slots are granted all or nothing, in order of request unless they would lie idle, within the timeout", async () => {
  const { clock, manager, registered, supervisor } = await setUp();
  await supervisor(3);
  const [a, b, c, d] = await Promise.all([..."abcd"].map((letter) => registered(letter.repeat(32))));
  const outcomes: string[] = [];
  await a.request(2);
  for (const [name, master, count] of [
    ["b", b, 2],
    ["c", c, 1],
    ["d", d, 1],
  ] as const) {
    master.request(count).then(
      () => outcomes.push(name),
      (error) => outcomes.push(`${name}: ${error.code}`),
    );
  }
  await clock.advance(1_000);
  expect([outcomes, manager.counts.freeSlots]).toEqual([["c"], 0]);
  await a.release();
  await clock.advance(2_000);
  expect(outcomes.toSorted()).toEqual(["b", "c", "d: NO_SLOTS"]);
});

test("an allocation that the leader does not know is freed, and a worker's new port reaches its JobMaster", async () => {
  const { registered, supervisor } = await setUp();
  const { free, beat } = await supervisor([{ slot: 0, allocation: { id: "old", jobId: "f".repeat(32) } }]);
  await eventually(() => expect(free).toHaveBeenCalledWith({ allocationId: "old" }));

  const master = await registered();
  const [{ allocationId, worker: unreported }] = await master.request(1);
  expect(unreported).toBeUndefined();
  const worker = { host: "127.0.0.1", bindPort: 4242, incarnation: "one" };
  await beat([{ slot: 0, worker, allocation: { id: allocationId, jobId: JOB } }]);
  await eventually(() => expect(master.slotReported).toHaveBeenCalledWith({ allocationId, worker }));
  expect(free).toHaveBeenCalledTimes(1);
});

test("a silent supervisor is given up, and its slots' JobMasters are told", async () => {
  const { clock, manager, registered, supervisor } = await setUp();
  const { beat } = await supervisor(1);
  const master = await registered();
  const [{ allocationId }] = await master.request(1);
  await clock.advance(9_900);
  expect(manager.counts.slots).toBe(1);
  await clock.advance(2_000);
  expect(master.slotLost).toHaveBeenCalledWith({ allocationId, reason: expect.stringContaining("no heartbeat") });
  expect([manager.counts.slots, await beat()]).toEqual([0, false]);
});
