// A supervisor's registration and heartbeats.
import { MillraceError, messageOf } from "../base/errors.ts";
import type { Log } from "../base/log.ts";
import { Outage } from "../base/outage.ts";
import type { Random } from "../base/random.ts";
import type { Scope } from "../base/scope.ts";
import { Silence } from "../base/silence.ts";
import type { Config } from "../config/config.ts";
import {
  type Leader,
  RESOURCE_MANAGER,
  type ResourceManagerApi,
  type SupervisorRegistration,
} from "../protocol/cluster.ts";
import type { RpcNode } from "../rpc/node.ts";
import { formatAddress } from "../rpc/transport.ts";

const FIRST_RETRY_MS = 10;
/** A new leader often takes a moment to answer. Only a longer wait is worth a line. */
const QUIET_MS = 1_000;

export interface LeaderLinkEnvironment {
  config: Config;
  rpc: RpcNode;
  random: Random;
  log: Log;
  describe(): Omit<SupervisorRegistration, "registration">;
  isDraining(): boolean;
  /** The leader has answered. */
  heard(): void;
}

/** Keeps a supervisor registered with one leader, until the scope closes. */
export class LeaderLink {
  readonly #scope: Scope;
  readonly #leader: Leader;
  readonly #environment: LeaderLinkEnvironment;
  #beat: (() => void) | undefined;

  constructor(scope: Scope, leader: Leader, environment: LeaderLinkEnvironment) {
    this.#scope = scope;
    this.#leader = leader;
    this.#environment = environment;
    scope.spawn(
      () => this.#stayRegistered(),
      (error) => environment.log.error(messageOf(error)),
    );
  }

  get registered(): boolean {
    return this.#beat !== undefined;
  }

  /** Sends a heartbeat ahead of its time. */
  beat(): void {
    this.#beat?.();
  }

  async #stayRegistered(): Promise<never> {
    const { config, log } = this.#environment;
    const { clock } = this.#scope;
    const outage = new Outage(log, `The JobManager at ${formatAddress(this.#leader.rpc)}`);
    let failingSinceMs = clock.monotonic();
    for (;;) {
      const session = this.#scope.child();
      try {
        await this.#register(session);
        outage.ended();
        log.info(`Registered with the leader at ${formatAddress(this.#leader.rpc)}.`);
        await new Promise<void>((resolve) => session.onClose(resolve));
        this.#scope.throwIfClosed();
        log.info(`Lost the leader. ${messageOf(session.reason)}`);
        failingSinceMs = clock.monotonic();
      } catch (error) {
        session.close();
        this.#scope.throwIfClosed();
        if (clock.monotonic() - failingSinceMs > QUIET_MS) outage.failed(error);
      }
      const failingMs = clock.monotonic() - failingSinceMs;
      await this.#scope.sleep(Math.min(FIRST_RETRY_MS + failingMs / 4, config.get("heartbeat.interval")));
    }
  }

  /** Registers, and then sends heartbeats until `session` closes. */
  async #register(session: Scope): Promise<void> {
    const { config, rpc, random, describe, heard, isDraining } = this.#environment;
    const address = this.#leader.rpc;
    const gateway = rpc.gateway<ResourceManagerApi>(address, RESOURCE_MANAGER, this.#leader.session);
    const registration = random.id();
    rpc.tie(session, address);
    const silence = new Silence(session, config.get("heartbeat.timeout"), () => {
      rpc.disconnect(address, "it does not answer");
      session.close();
    });
    await session.guard(gateway.registerSupervisor({ ...describe(), registration }));
    heard();

    const beat = (): void => {
      const { node, slots } = describe();
      const send = async (): Promise<void> => {
        // The drain is repeated with each heartbeat, so that a new leader or a new JobMaster hears of it too.
        if (isDraining()) await session.guard(gateway.drain({ node, registration }));
        if (!(await session.guard(gateway.heartbeat({ node, registration, slots })))) {
          throw new MillraceError("NOT_REGISTERED", { message: "It had given this supervisor up." });
        }
        silence.heard();
        heard();
      };
      session.spawn(send, (error) => session.close(error));
    };
    session.every(config.get("heartbeat.interval"), beat);
    this.#beat = beat;
    session.onClose(() => {
      this.#beat = undefined;
    });
    // A worker may have reported since the registration left.
    beat();
  }
}
