// Matches replies to the calls on one connection.
import { type Deferred, deferred } from "../base/deferred.ts";
import { fromErrorData } from "../base/errors.ts";
import type { Scope } from "../base/scope.ts";
import { decodeReply, encodeEnvelope, type Request } from "./envelope.ts";
import { unreachable } from "./tcp.ts";
import type { Address, Connection, Transport } from "./transport.ts";

/** The calls to one other process, in order, over one connection. It ends with that connection. */
export class Link {
  readonly scope: Scope;
  readonly #pending = new Map<number, Deferred<unknown>>();
  #connection: Connection | undefined;
  #unsent: Buffer[] = [];
  #nextId = 1;

  constructor(scope: Scope, transport: Transport, address: Address) {
    this.scope = scope;
    scope.onClose(() => {
      for (const call of this.#pending.values()) call.reject(scope.reason);
      this.#pending.clear();
    });
    transport.connect(address).then(
      (connection) => {
        scope.onClose(() => connection.close());
        connection.receive({
          frame: (frame) => this.#answered(frame),
          closed: (reason) => scope.close(unreachable(address, reason)),
        });
        for (const frame of this.#unsent.splice(0)) connection.send(frame);
        this.#connection = connection;
      },
      (error: unknown) => scope.close(error),
    );
  }

  async call(request: Omit<Request, "id">): Promise<unknown> {
    this.scope.throwIfClosed();
    const id = this.#nextId++;
    const frame = encodeEnvelope({ id, ...request });
    if (this.#connection) this.#connection.send(frame);
    else this.#unsent.push(frame);
    const call = deferred<unknown>();
    this.#pending.set(id, call);
    return call.promise;
  }

  #answered(frame: Buffer): void {
    const { id, value, error } = decodeReply(frame);
    const call = this.#pending.get(id);
    this.#pending.delete(id);
    if (error) call?.reject(fromErrorData(error));
    else call?.resolve(value);
  }
}
