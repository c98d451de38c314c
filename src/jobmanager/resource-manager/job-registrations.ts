// Knows which JobMaster leads each job, and forgets a job that has had none for too long.
import { assert } from "../../base/assert.ts";
import { Changes } from "../../base/changes.ts";
import type { Stop } from "../../base/clock.ts";
import { ignore } from "../../base/deferred.ts";
import { MillraceError, messageOf } from "../../base/errors.ts";
import type { Scope } from "../../base/scope.ts";
import type { Config } from "../../config/config.ts";
import type { JobLeaders, Term } from "../../ha/leader-services.ts";
import {
  type JobMasterApi,
  type JobMasterId,
  jobMasterEndpoint,
  type RegistrationReply,
} from "../../protocol/cluster.ts";
import type { Gateway, RpcNode } from "../../rpc/node.ts";
import { type Address, formatAddress } from "../../rpc/transport.ts";
import type { Slot } from "./supervisors.ts";

/** This error is made once, as it is passed whenever a job ends, and a stack trace is dear. */
const CONNECTION_LOST = closed("its connection was lost");

export interface JobRegistration {
  leaderId: string;
  address: Address;
  gateway: Gateway<JobMasterApi>;
  scope: Scope;
  unansweredBeats: number;
}

/** A job that the ResourceManager knows. It outlives a registration by `resourcemanager.job.timeout`. */
export interface KnownJob {
  id: string;
  scope: Scope;
  /** The job's place in the queue for slots. */
  ticket: number;
  slots: Set<Slot>;
  registration?: JobRegistration;
  /** Closes the job's waiting request for slots. */
  request?: Scope;
  cancelExpiry?: Stop;
  /** Set while slots that supervisors report for it are kept for adoption. It tells of their reports. */
  adoption?: Changes;
}

export interface JobRegistrationsEnvironment {
  config: Config;
  rpc: RpcNode;
  leaders: JobLeaders;
  /** The job has ended, or has been without a JobMaster for too long. */
  forgotten(job: KnownJob): void;
}

/** The registration of JobMasters at the ResourceManager (FLINK-4537). */
export class JobRegistrations {
  readonly #term: Term;
  readonly #environment: JobRegistrationsEnvironment;
  readonly #jobs = new Map<string, KnownJob>();
  #nextTicket = 1;

  constructor(term: Term, environment: JobRegistrationsEnvironment) {
    this.#term = term;
    this.#environment = environment;
    term.scope.every(environment.config.get("heartbeat.interval"), () => this.#sendHeartbeats());
  }

  get size(): number {
    return this.#jobs.size;
  }

  get(jobId: string): KnownJob | undefined {
    return this.#jobs.get(jobId);
  }

  /** A recovered job, whose JobMaster has yet to register and whose tasks may be running. */
  expect(jobId: string): void {
    const job = this.#add(jobId);
    job.adoption = new Changes();
    this.#expireLater(job);
  }

  /** Step 1, the check of the ResourceManager's own token, has happened at the RPC gate. */
  async register({
    jobId,
    address,
    jobMasterLeaderId,
  }: JobMasterId & { address: Address }): Promise<RegistrationReply> {
    const { config, rpc, leaders } = this.#environment;
    const { scope, session } = this.#term;
    const gateway = rpc.gateway<JobMasterApi>(address, jobMasterEndpoint(jobId), {
      id: jobMasterLeaderId,
      epoch: session.epoch,
    });
    const declined = (reason: string): RegistrationReply => ({ kind: "declined", reason });

    // The listener starts ahead of the question in step 3, so that no change can slip in between answer and record.
    const checks = scope.child();
    checks.after(config.get("heartbeat.timeout"), () => checks.close(new Error("there was no answer in time")));
    let step = `no JobMaster of job ${jobId} answers at ${formatAddress(address)}`;
    try {
      // 2. Is a JobMaster of that job there?
      if ((await checks.guard(gateway.identify())).jobId !== jobId) return declined(step);
      // 3. Does it lead the job?
      step = `the leader of job ${jobId} is not known`;
      let changedTo: { leaderId: string | undefined } | undefined;
      leaders.watch(checks, jobId, (leaderId) => {
        changedTo = { leaderId };
      });
      const answer = await checks.guard(leaders.leaderOf(jobId));
      if ((changedTo ? changedTo.leaderId : answer) !== jobMasterLeaderId)
        return declined(`${jobMasterLeaderId} does not lead job ${jobId}`);
    } catch (error) {
      return declined(scope.closed ? "the ResourceManager no longer leads" : `${step}: ${messageOf(error)}`);
    } finally {
      checks.close();
    }
    if (scope.closed) return declined("the ResourceManager no longer leads");

    // 4. Record it. 5. Acknowledge: a repeat changes nothing, and a newer leader replaces the older.
    const job = this.#jobs.get(jobId) ?? this.#add(jobId);
    const known = job.registration;
    if (known?.leaderId !== jobMasterLeaderId || formatAddress(known.address) !== formatAddress(address)) {
      known?.scope.close(closed("another JobMaster has registered for the job"));
      this.#open(job, { leaderId: jobMasterLeaderId, address, gateway, scope: job.scope.child(), unansweredBeats: 0 });
    }
    return { kind: "registered" };
  }

  /** The job of a registered JobMaster. Job id plus leader id names the registration. */
  registered({ jobId, jobMasterLeaderId }: JobMasterId): { job: KnownJob; registration: JobRegistration } {
    const job = this.#jobs.get(jobId);
    if (job?.registration?.leaderId === jobMasterLeaderId) return { job, registration: job.registration };
    throw closed("it is not registered");
  }

  #add(id: string): KnownJob {
    assert(!this.#jobs.has(id), `job ${id} is known to the ResourceManager twice`);
    const job: KnownJob = { id, scope: this.#term.scope.child(), ticket: this.#nextTicket++, slots: new Set() };
    this.#jobs.set(id, job);
    job.scope.onClose(() => {
      this.#jobs.delete(id);
      // At the end of a term nothing is freed: that is for the next leader to decide.
      if (!this.#term.scope.closed) this.#environment.forgotten(job);
    });
    this.#environment.leaders.watch(job.scope, id, (leaderId) => {
      if (leaderId !== job.registration?.leaderId) job.registration?.scope.close(closed("it no longer leads the job"));
    });
    return job;
  }

  #open(job: KnownJob, registration: JobRegistration): void {
    assert(!job.registration, `job ${job.id} has two registered JobMasters`);
    job.cancelExpiry?.();
    job.registration = registration;
    registration.scope.onClose(() => {
      job.registration = undefined;
      if (job.scope.closed) return;
      registration.gateway.disconnected({ reason: messageOf(registration.scope.reason) }).catch(ignore);
      this.#expireLater(job);
    });
    const connection = registration.scope.child();
    connection.onClose(() => registration.scope.close(CONNECTION_LOST));
    this.#environment.rpc.tie(connection, registration.address);
  }

  #expireLater(job: KnownJob): void {
    job.cancelExpiry = job.scope.after(this.#environment.config.get("resourcemanager.job.timeout"), () =>
      job.scope.close(),
    );
  }

  #sendHeartbeats(): void {
    const { config } = this.#environment;
    const allowed = config.get("heartbeat.timeout") / config.get("heartbeat.interval");
    for (const { registration } of this.#jobs.values()) {
      if (!registration) continue;
      if (registration.unansweredBeats++ >= allowed) registration.scope.close(closed("it answers no heartbeats"));
      else {
        registration.gateway.identify().then(() => {
          registration.unansweredBeats = 0;
        }, ignore);
      }
    }
  }
}

function closed(cause: string): MillraceError {
  return new MillraceError("NOT_REGISTERED", { message: `The JobMaster has no session: ${cause}.`, retry: "always" });
}
