// Remembers savepoints by trigger id, so that a retried request takes no second one.
import { ignore } from "../../base/deferred.ts";
import type { Scope } from "../../base/scope.ts";

const KEPT_TRIGGERS = 1_000;
const NOT_YET = Symbol("not yet");

/** The savepoints that were asked for in this term. A request that is repeated gets the first one's answer. */
export class SavepointTriggers {
  readonly #scope: Scope;
  /** Each trigger's savepoint path, oldest first. */
  readonly #paths = new Map<string, Promise<string>>();

  constructor(scope: Scope) {
    this.#scope = scope;
  }

  has(jobId: string, triggerId: string): boolean {
    return this.#paths.has(`${jobId} ${triggerId}`);
  }

  add(jobId: string, triggerId: string, path: Promise<string>): void {
    path.catch(ignore);
    this.#paths.set(`${jobId} ${triggerId}`, path);
    if (this.#paths.size > KEPT_TRIGGERS) this.#paths.delete(this.#paths.keys().next().value as string);
  }

  /** The savepoint's path. Undefined if it is still being taken after `waitMs`. Rejects if it has failed. */
  pathOf(jobId: string, triggerId: string, waitMs: number): Promise<string | undefined> {
    const path = this.#paths.get(`${jobId} ${triggerId}`) as Promise<string>;
    return this.#scope
      .within(waitMs, path, () => NOT_YET)
      .catch((error: unknown) => (error === NOT_YET ? undefined : Promise.reject(error)));
  }
}
