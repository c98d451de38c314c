// Routes a subtask's frames between its channels and its peers.
import { Changes } from "../../base/changes.ts";
import { damaged } from "../codec/bytes.ts";
import { Alignment } from "../sources/alignment.ts";
import { MILESTONES, Milestones } from "../sources/milestones.ts";

import type { TaskContext } from "../task-context.ts";
import { Inlet, Outlet } from "./channel.ts";
import {
  CREDIT,
  exchangeOf,
  kindOf,
  MESSAGE,
  MILESTONE,
  PROGRESS,
  READY,
  SPLITS,
  signalFrame,
  signalOf,
  valueFrame,
  valueIn,
} from "./frames.ts";

export interface Channels {
  outlets: Outlet[];
  inlets: Inlet[];
}

/** The subtask's checkpoints, which its messages about splits are kept in step with. */
export interface Checkpoints {
  /** The id of the last checkpoint that the subtask has begun, or 0. */
  last(): number;
  begin(id: number): void;
}

type Listener<Message> = (peer: number, message: Message) => void;

/** Carries the channels of all of a subtask's exchanges, over one connection per peer. */
export class Network {
  readonly alignment: Alignment;
  readonly milestones: Milestones;
  readonly #task: TaskContext;
  readonly #send: (peer: number, frame: Buffer) => void;
  readonly #exchanges = new Map<number, Channels>();
  readonly #changes = new Changes();
  readonly #checkpoints: Checkpoints;
  readonly #listeners = new Map<number, Listener<never>>();
  #splits: unknown;
  #readyPeers = 0;

  constructor(task: TaskContext, send: (peer: number, frame: Buffer) => void, checkpoints: Checkpoints) {
    this.#task = task;
    this.#checkpoints = checkpoints;
    this.#send = send;
    this.alignment = new Alignment(task.deployment.subtask, task.parallelism, (watermark) =>
      this.#sendToAll(signalFrame(PROGRESS, 0, watermark)),
    );
    this.milestones = new Milestones(task.deployment.subtask, task.parallelism, (source, milestone) => {
      this.#sendToAll(signalFrame(MILESTONE, source, MILESTONES.indexOf(milestone)));
      task.wake();
    });
  }

  /** One channel to and from each subtask. The one to this subtask skips the socket. */
  allToAll(exchange: number): Channels {
    const { parallelism, deployment, scope } = this.#task;
    const channels: Channels = { outlets: [], inlets: [] };
    for (let peer = 0; peer < parallelism; peer++) {
      const [outlet, inlet] =
        peer === deployment.subtask
          ? this.#localChannel(parallelism)
          : [
              new Outlet((frame) => this.#send(peer, frame)),
              new Inlet(scope.clock, parallelism, (credit) => this.#send(peer, signalFrame(CREDIT, exchange, credit))),
            ];
      channels.outlets.push(outlet);
      channels.inlets.push(inlet);
    }
    this.#exchanges.set(exchange, channels);
    return channels;
  }

  /** Channels within this subtask. */
  local(count: number): Channels {
    const pairs = Array.from({ length: count }, () => this.#localChannel(count));
    return { outlets: pairs.map(([outlet]) => outlet), inlets: pairs.map(([, inlet]) => inlet) };
  }

  /** Takes a peer's frame in any case, as credits have bounded it. So one full channel never holds up another. */
  receive(peer: number, frame: Buffer): void {
    const kind = kindOf(frame);
    if (kind === SPLITS || kind === READY) {
      if (kind === READY) this.#readyPeers++;
      else this.#splits = valueIn(frame);
      this.#changes.notify();
      return;
    }
    if (kind === PROGRESS || kind === MILESTONE) {
      if (kind === PROGRESS) this.alignment.heard(peer, signalOf(frame));
      else this.milestones.heard(peer, exchangeOf(frame), MILESTONES[signalOf(frame)]);
      this.#task.wake();
      return;
    }
    if (kind === MESSAGE) {
      this.#receiveMessage(peer, frame);
      return;
    }
    const channels = this.#exchanges.get(exchangeOf(frame));
    if (!channels) throw damaged("a frame names an exchange that this job does not have");
    if (kind === CREDIT) channels.outlets[peer].credit += signalOf(frame);
    else channels.inlets[peer].add(frame);
    this.#task.wake();
  }

  /** Connects the operators of the node at this index of the graph, such as a source's coordinator and its readers. */
  messages<Message>(node: number, listener: Listener<Message>): Listener<Message> {
    this.#listeners.set(node, listener);
    return (peer, message) => {
      const frame = valueFrame(MESSAGE, node, this.#checkpoints.last(), message);
      if (peer === this.#task.deployment.subtask) this.#receiveMessage(peer, frame);
      else this.#send(peer, frame);
    };
  }

  sendSplits(peer: number, splits: unknown): void {
    this.#send(peer, valueFrame(SPLITS, 0, 0, splits));
  }

  async awaitSplits(): Promise<unknown> {
    await this.#changes.until(this.#task.scope, () => this.#splits !== undefined);
    return this.#splits;
  }

  /** Resolves once every subtask has called it. All that they sent before has then arrived. */
  async rendezvous(): Promise<void> {
    const { parallelism, scope } = this.#task;
    this.#sendToAll(signalFrame(READY, 0));
    await this.#changes.until(scope, () => this.#readyPeers === parallelism - 1);
  }

  #receiveMessage(peer: number, frame: Buffer): void {
    const listener = this.#listeners.get(exchangeOf(frame));
    if (!listener) throw damaged("a frame names a node that this job does not have");
    if (this.#task.scope.closed) return;
    try {
      if (signalOf(frame) > this.#checkpoints.last()) this.#checkpoints.begin(signalOf(frame));
      listener(peer, valueIn(frame) as never);
    } catch (error) {
      this.#task.fail(error);
    }
  }

  #sendToAll(frame: Buffer): void {
    const { parallelism, deployment } = this.#task;
    for (let peer = 0; peer < parallelism; peer++) if (peer !== deployment.subtask) this.#send(peer, frame);
  }

  #localChannel(siblings: number): [Outlet, Inlet] {
    const outlet = new Outlet((frame) => inlet.add(frame));
    const inlet = new Inlet(this.#task.scope.clock, siblings, (credit) => {
      outlet.credit += credit;
    });
    return [outlet, inlet];
  }
}
