// Notices that a statement's client has died. Silence tells nothing, since a client may pause or connect anew for each
// request. A request that is broken off while the gateway holds it, and is not made again, does.
import type { Stop } from "../../base/clock.ts";
import type { Scope } from "../../base/scope.ts";

/** How long a client has to repeat its request. Only our own clients attach, and they repeat that at once. */
const GRACE_MS = { attach: 3_000, fetch: 5_000 };

export type HeldRequest = keyof typeof GRACE_MS;

export class ClientWatch {
  readonly #scope: Scope;
  readonly #gone: (request: HeldRequest) => void;
  readonly #arrivals: Record<HeldRequest, number> = { attach: 0, fetch: 0 };
  readonly #graces: Partial<Record<HeldRequest, Stop>> = {};

  constructor(scope: Scope, gone: (request: HeldRequest) => void) {
    this.#scope = scope;
    this.#gone = gone;
  }

  /** Gives what to call if this request's connection closes ahead of its answer. */
  arrived(request: HeldRequest): () => void {
    const arrival = ++this.#arrivals[request];
    this.#graces[request]?.();
    return () => {
      // The repetition may have come first.
      if (arrival === this.#arrivals[request])
        this.#graces[request] = this.#scope.after(GRACE_MS[request], () => this.#gone(request));
    };
  }
}
