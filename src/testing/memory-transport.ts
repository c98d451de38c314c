// A network in memory, for jobs that run inside a test.
import type { Clock } from "../base/clock.ts";
import type { Address, Connection, Listener, Receiver, Transport } from "../rpc/transport.ts";

/** Connects the subtasks of one attempt. They stop together, so neither end is ever told that the other has closed. */
export class MemoryTransport implements Transport {
  readonly #clock: Clock;
  readonly #failed: (error: unknown) => void;
  readonly #listeners = new Map<number, (connection: Connection) => void>();

  constructor(clock: Clock, failed: (error: unknown) => void) {
    this.#clock = clock;
    this.#failed = failed;
  }

  async listen({ port }: Address, accept: (connection: Connection) => void): Promise<Listener> {
    this.#listeners.set(port, accept);
    return { port, close: () => void this.#listeners.delete(port) };
  }

  async connect({ port }: Address): Promise<Connection> {
    // Both ends have a receiver before the clock delivers the first frame.
    const receivers: (Receiver | undefined)[] = [];
    let closed = false;
    const end = (own: number): Connection => ({
      receive: (receiver) => {
        receivers[own] = receiver;
      },
      send: (...parts) => {
        const frame = Buffer.concat(parts);
        this.#clock.soon(() => {
          try {
            if (!closed) receivers[1 - own]?.frame(frame);
          } catch (error) {
            this.#failed(error);
          }
        });
      },
      close: () => {
        closed = true;
      },
    });
    this.#listeners.get(port)?.(end(1));
    return end(0);
  }
}
