// The contract of an election, and the leader of a cluster that has none.
import type { Scope } from "../base/scope.ts";
import type { Leader, LeaderAddress } from "../protocol/cluster.ts";
import type { LeaderSession } from "../rpc/envelope.ts";
import type { Address } from "../rpc/transport.ts";

/** One period of leadership. All that a leader creates belongs to its scope, and ends with it. */
export interface Term {
  readonly session: LeaderSession;
  readonly scope: Scope;
  /** Whether `session` is this term's, and its lease still runs. True only until the next `await`. */
  admits(session: LeaderSession): boolean;
}

/** Who leads the cluster and its jobs. It stores nothing about jobs: that is for `PersistentServices`. */
export interface LeaderServices {
  /** Stands for election until `scope` closes, and calls `lead` for each term won. Resolves once it has withdrawn. */
  compete(scope: Scope, address: LeaderAddress, lead: (term: Term) => void): Promise<void>;
  watchLeader(scope: Scope, listener: (leader: Leader | undefined) => void): void;
  readonly jobs: JobLeaders;
}

/** Who leads each job. A JobMaster lives with the cluster's leader, so no answer here costs any I/O. */
export interface JobLeaders {
  /** The leader id of the JobMaster that `term` starts for the job. */
  leaderIdFor(term: Term, jobId: string): string;
  leaderOf(jobId: string): Promise<string | undefined>;
  /** Reports each later change. */
  watch(scope: Scope, jobId: string, listener: (leaderId: string | undefined) => void): void;
}

export const STANDALONE: LeaderSession = { id: "0".repeat(32), epoch: 0 };

/**
 * The job leaders for jobs that are not recovered: each has one JobMaster in its whole life, which nobody can replace.
 */
export const standaloneJobLeaders: JobLeaders = {
  leaderIdFor: () => STANDALONE.id,
  leaderOf: async () => STANDALONE.id,
  watch: () => {},
};

/** No election: the JobManager at `rpc` leads for as long as it runs. */
export function standaloneLeaderServices(rpc: Address): LeaderServices {
  return {
    compete(scope, _address, lead) {
      lead({ session: STANDALONE, scope: scope.child(), admits: ({ id }) => id === STANDALONE.id });
      return new Promise((resolve) => scope.onClose(resolve));
    },
    watchLeader: (_scope, listener) => listener({ session: STANDALONE, rpc }),
    jobs: standaloneJobLeaders,
  };
}
