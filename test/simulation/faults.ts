import { jobMasterEndpoint, RESOURCE_MANAGER, type ResourceManagerApi } from "../../src/protocol/cluster.ts";
import { RpcNode } from "../../src/rpc/node.ts";
import type { SimJob } from "./client.ts";
import { LEASE_MS, type SimCluster } from "./cluster.ts";
import type { SimProcess } from "./kernel.ts";

/** Starts one fault, and gives what it was and how it ends. Undefined if it has nothing to act on. */
type Fault = (cluster: SimCluster, jobs: readonly SimJob[]) => { what: string; heal?(): void } | undefined;

function daemon({ kernel: { dice }, leader, managers, supervisors }: SimCluster): SimProcess {
  return (leader && dice.chance(0.5) ? leader : dice.pick([...managers, ...supervisors])).process;
}

function anyProcess(cluster: SimCluster): SimProcess | undefined {
  return cluster.kernel.dice.chance(0.3) ? cluster.kernel.dice.pick([...cluster.workers])?.process : daemon(cluster);
}

function crash(cluster: SimCluster, process: SimProcess, silently = false) {
  if (!process?.alive) return undefined;
  const [manager, supervisor] = [cluster.managers, cluster.supervisors].map((nodes) =>
    nodes.findIndex((node) => node.process === process),
  );
  // A worker cannot lose power by itself.
  process.crash(silently && Math.max(manager, supervisor) >= 0);
  const heal = () =>
    manager >= 0 ? cluster.startManager(manager) : supervisor >= 0 && cluster.startSupervisor(supervisor);
  return { what: `${process.name} ${silently ? "loses power" : "is killed"}`, heal };
}

function freeze(processes: SimProcess[]) {
  if (processes.some((process) => !process || process.frozen)) return undefined;
  for (const process of processes) process.freeze();
  const heal = () => {
    for (const process of processes) process.thaw();
  };
  return { what: `${processes.map(({ name }) => name)} frozen`, heal };
}

function setting<T extends object>(target: T, name: keyof T & string, value: number, what: string) {
  Object.assign(target, { [name]: value });
  return { what: `${what} ${name} is ${value.toFixed(2)}`, heal: () => void Object.assign(target, { [name]: 0 }) };
}

const services = ({ kernel, backendService, storageService }: SimCluster) =>
  kernel.dice.pick([backendService, storageService]);

export const FAULTS: Record<string, Fault> = {
  crash: (cluster) => crash(cluster, anyProcess(cluster), cluster.kernel.dice.chance(0.3)),
  freeze: (cluster) => freeze([anyProcess(cluster)]),

  /** As on SIGTERM. */
  drain(cluster) {
    const { process, supervisor } = cluster.kernel.dice.pick(cluster.supervisors);
    let ended: ReturnType<Fault>;
    const end = () => {
      ended ??= crash(cluster, process);
    };
    if (!process.alive || !supervisor) return undefined;
    process.deliver(() => void supervisor.drain().then(end, () => {}));
    const heal = () => {
      end();
      ended?.heal();
    };
    return { what: `${process.name} drains`, heal };
  },

  freezeMachine({ kernel, supervisors, workers }) {
    const { process } = kernel.dice.pick(supervisors);
    return freeze([
      process,
      ...[...workers].map((worker) => worker.process).filter(({ host }) => host === process.host),
    ]);
  },

  /** The moment between a write and whatever was to follow it is too short for chance to find often. */
  strikeAfterWrite(cluster) {
    const service = services(cluster);
    const kill = cluster.kernel.dice.chance(0.6);
    let struck: ReturnType<Fault>;
    service.afterNextWrite = (writer) => {
      struck = kill ? crash(cluster, writer) : freeze([writer]);
      cluster.kernel.note(`fault: after a write to ${service.host}, ${struck?.what}`);
    };
    const heal = () => {
      service.afterNextWrite = undefined;
      struck?.heal();
    };
    return { what: `the next writer to ${service.host} is struck`, heal };
  },

  partition(cluster) {
    const { kernel, network, managers, supervisors } = cluster;
    const { host } = daemon(cluster);
    const hosts = [...[...managers, ...supervisors].map(({ process }) => process.host), "backend", "storage"].filter(
      (other) => other !== host,
    );
    const others = kernel.dice.chance(0.3) ? hosts : hosts.filter(() => kernel.dice.chance(0.4));
    const way = kernel.dice.pick(["to", "from", "to and from", "to and from"]);
    const heals = others
      .flatMap((other) => [way !== "from" && network.block(host, other), way !== "to" && network.block(other, host)])
      .filter(Boolean);
    const heal = () => {
      for (const each of heals) each();
    };
    return { what: `${host} is cut off ${way} ${others}`, heal };
  },

  cutConnection({ kernel, network }) {
    const end = kernel.dice.pick([...network.ends]);
    end?.reset();
    if (end) kernel.after(kernel.dice.between(0, 500), () => end.peer.reset());
    return end && { what: `a connection from ${end.process.name} to ${end.peer.process.name} is cut` };
  },

  delay: ({ kernel, network }) => setting(network, "jitterMs", kernel.dice.between(10, 600), "the network's"),
  slowService: (cluster) =>
    ((service) => setting(service, "slownessMs", cluster.kernel.dice.between(20, 1_500), service.host))(
      services(cluster),
    ),
  faultyService: (cluster) =>
    ((service) => setting(service, "faultRate", cluster.kernel.dice.pick([0.05, 0.2, 0.5, 1]), service.host))(
      services(cluster),
    ),

  /** Some take effect all the same. */
  hangingCommits({ files }) {
    files.commitsHang = true;
    const heal = () => {
      files.commitsHang = false;
    };
    return { what: "commits hang", heal };
  },

  sessionExpiry({ backend }) {
    backend.expireSession();
    return { what: "the leader's session expires" };
  },

  /** Far beyond what the lease allows for, so that only fencing keeps two leaders apart. */
  clockDrift(cluster) {
    const { dice } = cluster.kernel;
    const process = daemon(cluster);
    const rate = dice.between(0.4, 1.8);
    process.drift(rate, dice.between(-60_000, 60_000));
    return { what: `the clock of ${process.name} runs at ${rate.toFixed(2)}`, heal: () => process.drift(1, 0) };
  },

  /** A JobMaster of an earlier term, which has learnt the new ResourceManager's token but not that it was replaced. */
  staleJobMaster(cluster, jobs) {
    const { kernel, network, backend } = cluster;
    const [leader, job] = [backend.leader, kernel.dice.pick(jobs)];
    if (!leader || !job) return undefined;
    const process = cluster.spawn("stale");
    const session = { jobId: job.id, jobMasterLeaderId: kernel.dice.id() };
    const intrude = async () => {
      const rpc = await RpcNode.listen(
        process.scope,
        network.transportOf(process),
        { host: "stale", port: 9000 + Number(process.name.split("#")[1]) },
        "stale",
      );
      rpc.host(process.scope, jobMasterEndpoint(job.id), () => true, { identify: () => ({ jobId: job.id }) });
      const resourceManager = rpc.gateway<ResourceManagerApi>(leader.rpc, RESOURCE_MANAGER, leader.session);
      await resourceManager.registerJobMaster({ ...session, address: rpc.address });
      await resourceManager.requestSlots({ ...session, count: 1 });
      kernel.violate(`A slot of job ${job.id} went to a JobMaster that does not lead it.`);
    };
    intrude().catch(() => {});
    return { what: `a stale JobMaster of ${job.id.slice(0, 4)} registers`, heal: () => process.crash() };
  },
};

/** Schedules faults of a few kinds over `spanMs`, and gives the time when the last has healed. */
export function scheduleFaults(
  cluster: SimCluster,
  jobs: readonly SimJob[],
  spanMs: number,
): { faults: number; healedAtMs: number } {
  const { kernel } = cluster;
  const { dice } = kernel;
  // Each seed leaves some kinds out, so that the others meet more often.
  const chosen = Object.values(FAULTS).filter(() => dice.chance(0.5));
  const faults = dice.whole(1, 12);
  let healedAtMs = kernel.nowMs;
  for (let count = 0; count < faults; count++) {
    const fault = dice.pick(chosen) ?? FAULTS.crash;
    const [startMs, lengthMs] = [
      dice.between(0, spanMs),
      dice.chance(0.4) ? dice.between(5, LEASE_MS / 3) : dice.between(LEASE_MS / 3, LEASE_MS * 3),
    ];
    healedAtMs = Math.max(healedAtMs, kernel.nowMs + startMs + lengthMs);
    kernel.after(startMs, () => {
      const started = fault(cluster, jobs);
      if (!started) return;
      kernel.note(`fault: ${started.what}, for ${Math.round(lengthMs)} ms`);
      kernel.after(lengthMs, () => started.heal?.());
    });
  }
  return { faults, healedAtMs };
}
